// Fills the grid of runs, and applies the server's changes to it without disturbing scrolling or selection.

(() => {
  const { integer, on, parameter, remember, set } = stepwatch;
  const runs = new Map();
  let cursor = "";
  let grid = null;
  let columnsKey = "";
  let offeredKey = "";
  let shown = () => true;
  // Kept while another page is open, so that Back finds the list as it was left.
  let left = { selected: [], row: 0 };

  const load = stepwatch.coalesced(async () => {
    const changes = await stepwatch.view("rows", { cursor });
    if (changes.error) return;
    cursor = changes.cursor;
    if (changes.whole) runs.clear();
    for (const run of changes.rows) runs.set(run.id, run);
    if (changes.whole || changes.rows.length) fill();
  });

  function fill() {
    // A run has its job's hyperparameters, which add_hparams writes into a folder of their own.
    const ofJob = new Map();
    for (const { job, hparams } of runs.values())
      ofJob.set(job, [...(ofJob.get(job) ?? []), ...Object.entries(hparams)]);
    for (const run of runs.values()) run.settings = new Map([...ofJob.get(run.job), ...Object.entries(run.hparams)]);
    if (!grid) return;
    showColumns();
    grid.setGridOption("rowData", [...runs.values()].sort(stepwatch.worstFirst));
  }

  function showColumns() {
    const values = new Map();
    for (const { hparams } of runs.values()) {
      for (const [name, value] of Object.entries(hparams)) values.set(name, (values.get(name) ?? new Set()).add(value));
    }
    const chosen = parameter("columns").split("\n").filter(Boolean);
    const varies = (name) => values.get(name)?.size > 1;
    const offered = [...new Set([...values.keys(), ...chosen])].sort(
      (a, b) => varies(b) - varies(a) || a.localeCompare(b),
    );
    if (offeredKey !== (offeredKey = JSON.stringify(offered))) set("hparam-columns", { data: offered });

    const allNumbers = (name) => [...(values.get(name) ?? [])].every((value) => typeof value === "number");
    const columns = stepwatch.gridColumns(chosen.map((name) => [name, allNumbers(name)]));
    const key = JSON.stringify(columns.map(({ headerName, filter }) => [headerName, filter]));
    if (columnsKey !== (columnsKey = key)) grid.setGridOption("columnDefs", columns);
  }

  /** However the grid is sorted, a job's runs follow the first of them. */
  function keepJobsTogether({ nodes }) {
    const jobs = new Map();
    for (const node of nodes) jobs.get(node.data.job)?.push(node) ?? jobs.set(node.data.job, [node]);
    for (const members of jobs.values())
      members.forEach((node, at) => (node.data.follows = at > 0 && members[0].data.name));
    [...jobs.values()].flat().forEach((node, at) => (nodes[at] = node));
  }

  function filter() {
    const [verdict, state, matches] = [parameter("verdict"), parameter("state"), stepwatch.matcher(parameter("q"))];
    const texts = (run) => [
      run.name,
      ...run.anomalies.flatMap(({ label, tag }) => [label, tag]),
      ...[...run.settings].map(([name, value]) => `${name}=${value}`),
    ];
    shown = (run) =>
      (!verdict || run.verdict === verdict) && (!state || run.state === state) && texts(run).some(matches);
    for (const tile of document.querySelectorAll(".tile")) tile.ariaPressed = tile.dataset.verdict === verdict;
    grid?.onFilterChanged();
  }

  /** As in "1-200,305", so that a whole sweep fits into an address. */
  function ranges(ids) {
    const found = [];
    for (const id of ids.sort((a, b) => a - b)) {
      if (found.at(-1)?.[1] === id - 1) found.at(-1)[1] = id;
      else found.push([id, id]);
    }
    return found.map(([first, last]) => (first === last ? first : `${first}-${last}`)).join(",");
  }

  function summarise() {
    const [link, count] = ["compare", "shown"].map((id) => document.getElementById(id));
    if (!grid || !link) return;
    grid.refreshCells({ columns: ["name"] });
    const listed = [];
    grid.forEachNodeAfterFilter(({ data }) => listed.push(data));
    const selected = grid.getSelectedRows();
    link.href = `${stepwatch.prefix}/compare?runs=${ranges((selected.length ? selected : listed).map(({ id }) => id))}`;
    link.textContent = selected.length ? `Compare ${integer(selected.length)} selected` : "Compare all";
    link.hidden = !selected.length && listed.length < 2;
    const all = `${integer(runs.size)} ${runs.size === 1 ? "run" : "runs"}`;
    count.textContent = listed.length < runs.size ? `${integer(listed.length)} of ${all}` : all;
  }

  function rememberOrder() {
    const sorted = grid.getColumnState().find(({ sort }) => sort);
    const filters = grid.getFilterModel();
    remember({
      sort: sorted && (sorted.sort === "desc" ? "-" : "") + sorted.colId,
      filters: Object.keys(filters).length ? JSON.stringify(filters) : "",
    });
  }

  function restore() {
    const sort = parameter("sort");
    if (sort)
      grid.applyColumnState({ state: [{ colId: sort.replace(/^-/, ""), sort: sort[0] === "-" ? "desc" : "asc" }] });
    try {
      if (parameter("filters")) grid.setFilterModel(JSON.parse(parameter("filters")));
    } catch {
      // A mangled link shows the runs unfiltered.
    }
    grid.setNodesSelected({ nodes: left.selected.map((id) => grid.getRowNode(id)).filter(Boolean), newValue: true });
    if (left.row < grid.getDisplayedRowCount()) grid.ensureIndexVisible(left.row, "top");
  }

  async function mount(api) {
    if (api === grid || api.isDestroyed()) return;
    if (!cursor) await load();
    [grid, columnsKey, offeredKey] = [api, "", ""];
    grid.updateGridOptions({
      postSortRows: keepJobsTogether,
      isExternalFilterPresent: () => true,
      doesExternalFilterPass: ({ data }) => shown(data),
    });
    fill();
    restore();
    summarise();
    for (const name of ["modelUpdated", "selectionChanged"]) grid.addEventListener(name, summarise);
    for (const name of ["sortChanged", "filterChanged"]) grid.addEventListener(name, () => grid && rememberOrder());
    grid.addEventListener("cellClicked", ({ column, data, event }) => {
      const plain = !event.target.closest("a") && !getSelection().toString();
      if (plain && !column.getColId().startsWith("ag-Grid")) stepwatch.go(stepwatch.runUrl(data));
    });
    grid.addEventListener(
      "cellKeyDown",
      ({ data, event }) => event.key === "Enter" && stepwatch.go(stepwatch.runUrl(data)),
    );
  }

  stepwatch.callbacks.runsFiltered = (q, state, columns) => {
    remember({ q, state: state === "all" ? "" : state, columns: columns.join("\n") });
    stepwatch.whenShown("shown", filter);
    if (grid) showColumns();
    else dash_ag_grid.getApiAsync("runs").then(mount, () => {});
    return dash_clientside.no_update;
  };

  function unmount() {
    if (grid && !grid.isDestroyed()) {
      const row = Math.round(grid.getVerticalPixelRange().top / grid.getGridOption("rowHeight"));
      left = { selected: grid.getSelectedNodes().map(({ id }) => id), row };
    }
    grid = null;
  }

  on("opening", (path) => {
    unmount();
    if (path === "/") load();
  });
  on("page", unmount);
  on("change", () => location.pathname.replace(/\/$/, "") === stepwatch.prefix && load());
  on("tick", () => grid?.refreshCells({ columns: ["updated"] }));
  addEventListener("resize", () => grid && showColumns());

  document.addEventListener("click", ({ target }) => {
    const verdict = target.closest("[data-verdict]")?.dataset.verdict;
    if (!verdict) return;
    remember({ verdict: verdict === parameter("verdict") ? "" : verdict });
    filter();
  });
})();
