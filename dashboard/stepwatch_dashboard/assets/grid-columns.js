// The columns of the grid of runs, and how their cells look.

(() => {
  const { ago, integer, prefix } = stepwatch;
  const h = (...parts) => React.createElement(...parts);
  const icon = (name) => h("span", { className: `icon icon-${name}`, "aria-hidden": true });
  const capitalised = (word) => word[0].toUpperCase() + word.slice(1);
  const VERDICTS = ["failed", "warning", "healthy"];
  const byName = (a, b) => (a.order > b.order) - (a.order < b.order);

  stepwatch.runUrl = (run) => `${prefix}/run?${new URLSearchParams({ name: run.name })}`;

  /** What nobody has looked at yet comes before what somebody has. */
  stepwatch.worstFirst = (a, b) =>
    VERDICTS.indexOf(a.verdict) - VERDICTS.indexOf(b.verdict) ||
    Boolean(a.handled) - Boolean(b.handled) ||
    (b.state === "live") - (a.state === "live") ||
    byName(a, b);

  const Verdict = ({ data }) =>
    h("span", { className: `badge ${data.verdict}` }, icon(data.verdict), capitalised(data.verdict));

  /** Below another run of its job, a run needs only the part of its name that differs. */
  function Name({ data }) {
    const rest = data.follows && data.name.startsWith(`${data.job}/`) && data.name.slice(data.job.length + 1);
    const name = !rest ? data.name : data.follows === data.job ? rest : `…/${rest}`;
    return h(
      "span",
      { className: data.follows ? "name follower" : "name" },
      h("a", { href: stepwatch.runUrl(data), title: data.name, "aria-label": data.name }, h("bdi", null, name)),
      data.name === "." && h("span", { className: "hint" }, "the logdir itself"),
      data.handled && h("span", { className: "chip" }, data.handled),
      data.problems > 0 && h("span", { className: "warning", title: "Not everything could be read" }, icon("file")),
    );
  }

  function Anomalies({ data }) {
    const chips = data.anomalies.map(({ label, step, state, severity, tag }) => {
      const tone = state === "open" ? (severity === "critical" ? "failed" : "warning") : "past";
      const title = [`${label} at step ${integer(step)}`, tag, state === "open" ? severity : state]
        .filter(Boolean)
        .join(", ");
      return h(
        "span",
        { className: `chip ${tone}`, key: label, title },
        icon(tone),
        `${label} `,
        h("b", null, integer(step)),
      );
    });
    return h("span", { className: "chips" }, chips);
  }

  const Updated = ({ data }) =>
    h(
      "span",
      { className: `state ${data.state}` },
      icon(data.state),
      capitalised(data.state),
      h("span", { className: "hint", title: new Date(data.writtenAt * 1000).toLocaleString() }, ago(data.writtenAt)),
    );

  // Sparklines are fetched for the rows in view only, all in one request.
  const sparklines = new Map();
  const wanted = new Map();
  const fetchSparklines = stepwatch.coalesced(async () => {
    await new Promise((resolve) => setTimeout(resolve, 30));
    const batch = [...wanted].slice(0, 100);
    if (!batch.length) return;
    const found = await stepwatch.view(
      "sparklines",
      batch.map(([id]) => ["run", id]),
    );
    for (const [id, request] of batch) {
      if (wanted.get(id) === request) wanted.delete(id);
      if (!found.error) sparklines.set(id, { revision: request.revision, paths: found[id] });
      request.redraw({});
    }
    if (wanted.size) fetchSparklines();
  });

  function Sparkline({ data: { id, revision, lossTag, verdict } }) {
    const [, redraw] = React.useState();
    React.useEffect(() => {
      if (!lossTag || sparklines.get(id)?.revision === revision) return;
      wanted.set(id, { revision, redraw });
      fetchSparklines();
      return () => void wanted.delete(id);
    }, [id, revision, lossTag]);
    const paths = sparklines.get(id)?.paths;
    if (!paths) return null;
    return h(
      "svg",
      { className: `sparkline ${verdict}`, viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img" },
      h("title", null, lossTag),
      h("path", { className: "nonfinite", d: paths.nonfinite }),
      h("path", { className: "line", d: paths.line }),
      paths.onset !== null && h("path", { className: "onset", d: `M${paths.onset},-8V108` }),
    );
  }

  const numeric = {
    type: "rightAligned",
    filter: "agNumberColumnFilter",
    filterParams: { defaultOption: "greaterThanOrEqual" },
    valueFormatter: ({ value }) => integer(value),
  };
  const described = ({ data }) => data.anomalies.map((each) => Object.values(each).join(" ")).join(", ");

  const COLUMNS = [
    {
      field: "verdict",
      width: 116,
      cellRenderer: Verdict,
      comparator: (a, b) => VERDICTS.indexOf(a) - VERDICTS.indexOf(b),
      leastWidth: 0,
    },
    {
      colId: "name",
      headerName: "Run",
      valueGetter: ({ data }) => `${data.name} ${data.handled} ${data.problems} ${data.follows}`,
      comparator: (_a, _b, one, other) => byName(one.data, other.data),
      cellRenderer: Name,
      flex: 4,
      minWidth: 230,
      leastWidth: 0,
    },
    {
      field: "firstStep",
      headerName: "First bad step",
      width: 132,
      cellClass: "ag-right-aligned-cell first-step",
      ...numeric,
      leastWidth: 0,
    },
    {
      colId: "anomalies",
      headerName: "Anomalies",
      valueGetter: described,
      cellRenderer: Anomalies,
      flex: 5,
      minWidth: 200,
      sortable: false,
      filter: "agTextColumnFilter",
      leastWidth: 760,
    },
    { field: "revision", headerName: "Loss", width: 120, cellRenderer: Sparkline, sortable: false, leastWidth: 900 },
    {
      field: "loss",
      headerName: "Last loss",
      width: 102,
      ...numeric,
      valueFormatter: ({ data }) => data.lossText,
      leastWidth: 1280,
    },
    { field: "lastStep", headerName: "Last step", width: 102, ...numeric, leastWidth: 1280 },
    {
      colId: "updated",
      headerName: "Updated",
      valueGetter: ({ data }) => `${data.state} ${ago(data.writtenAt)}`,
      comparator: (_a, _b, one, other) => one.data.writtenAt - other.data.writtenAt,
      cellRenderer: Updated,
      width: 190,
      leastWidth: 1070,
    },
  ];

  const PHONE = [
    { headerName: "", width: 42, minWidth: 42, cellClass: "icon-only" },
    { minWidth: 120 },
    { headerName: "From step", width: 84, filter: false },
  ];

  function hparamColumn(name, allNumbers) {
    const valueFormatter = ({ value }) =>
      typeof value === "number" ? String(Number(value.toPrecision(7))) : String(value ?? "");
    const kind = allNumbers ? numeric : { filter: "agTextColumnFilter" };
    const width = Math.min(Math.max(name.length * 7 + 64, 96), 220);
    return {
      colId: `hparam:${name}`,
      headerName: name,
      valueGetter: ({ data }) => data.settings.get(name),
      ...kind,
      valueFormatter,
      width,
    };
  }

  /** A narrow window gets the columns that matter most. `hparams` are pairs of a name and whether it is numeric. */
  stepwatch.gridColumns = (hparams) => {
    const fitting = COLUMNS.filter(({ leastWidth }) => innerWidth >= leastWidth).map(
      ({ leastWidth, ...column }) => column,
    );
    if (innerWidth < 640) PHONE.forEach((changes, at) => Object.assign(fitting[at], changes));
    fitting.splice(3, 0, ...hparams.map((each) => hparamColumn(...each)));
    return fitting.map((column) => ({ cellDataType: false, suppressMovable: true, ...column }));
  };
})();
