// The charts of a run or a comparison: fetched and drawn only while in view, and all zoomed together.

(() => {
  const { element, integer, on, parameter, remember } = stepwatch;
  const SETTINGS = { smoothing: 0, scale: "linear", axis: "step", outliers: "clip", histograms: "bands" };
  // Larger groups start closed, so that a thousand tags do not bury the groups below them.
  const MAX_OPEN_CHARTS = 24;
  const MAX_KEPT_PLOTS = 48;

  let groups = [];
  let revisions = {};
  const cards = new Map();
  const sections = new Map();
  const plotted = new Set();

  let plotly = null;
  function loadPlotly() {
    plotly ??= new Promise((onload, onerror) => {
      document.head.append(element("script", { src: stepwatch.viewUrl("plotly.js"), onload, onerror }));
    }).catch(() => (plotly = null));
    return plotly;
  }

  function zoomRange() {
    const range = [parameter("from"), parameter("to")];
    return range.every((end) => /^-?\d{1,18}$/.test(end)) ? range.map(Number) : null;
  }

  let settings = null;

  function queryOf(card) {
    const [from_step, to_step] = zoomRange() ?? [];
    const view = Object.entries({ ...card.chart.query, ...settings, from_step, to_step });
    return [...Object.keys(revisions).map((id) => ["run", id]), ...view.filter(([, value]) => value !== undefined)];
  }

  class Card {
    constructor(chart) {
      this.chart = chart;
      this.plot = element("div", { class: "plot", ondblclick: () => zoomTo(null) });
      this.notes = element("p", { class: "hint" });
      this.role = element("span", { class: "hint" });
      const title = element("h3", { title: chart.title }, element("bdi", {}, chart.title));
      const tools = element(
        "span",
        { class: "tools" },
        chart.csv && element("button", { title: "Download every point", onclick: () => this.saveCsv() }, "CSV"),
        element("button", { title: "Download the picture", onclick: () => this.savePng() }, "PNG"),
      );
      this.node = element("figure", { class: "chart" }, element("figcaption", {}, title, this.role, tools));
      this.node.append(this.plot, this.notes);
      this.node.card = this;
      this.update = stepwatch.coalesced(() => this.fetch());
      inView.observe(this.node);
      resized.observe(this.node);
    }

    describe(chart) {
      this.chart = chart;
      this.role.textContent = chart.note ?? "";
      this.node.classList.toggle("wide", Boolean(chart.height));
      this.node.classList.toggle("sweep", Boolean(chart.figure));
      if (chart.height) this.plot.style.height = `${chart.height}px`;
    }

    async fetch() {
      if (!this.visible || !settings) return;
      const query = queryOf(this);
      const wanted = JSON.stringify(this.chart.figure ?? [query, revisions]);
      // Redrawing would end a drag that is under way.
      if (wanted === this.shown || dragged === this) return;
      const [figure] = await Promise.all([this.chart.figure ?? stepwatch.view("figure", query), loadPlotly()]);
      this.notes.textContent = this.notes.title = figure.error ?? figure.notes.join(" · ");
      if (figure.error || !window.Plotly || dragged === this || !this.node.isConnected) return;
      this.shown = wanted;
      this.figure = figure;
      await this.draw();
    }

    async draw() {
      if (!this.figure || !this.plot.clientWidth) return;
      const first = !plotted.has(this);
      plotted.add(this);
      await stepwatch.plot(this.plot, this.figure);
      if (!first) return;
      this.plot.on("plotly_relayout", (change) => this.zoomed(change["xaxis.range[0]"], change["xaxis.range[1]"]));
      this.plot.on("plotly_doubleclick", () => zoomTo(null));
      if (this.chart.figure) this.plot.on("plotly_click", ({ points: [hit] }) => stepwatch.go(hit.data.meta[hit.pointIndex]));
      if (plotted.size > MAX_KEPT_PLOTS) [...plotted].find((card) => !card.visible)?.release();
    }

    release() {
      if (plotted.delete(this)) Plotly.purge(this.plot);
      this.shown = this.figure = null;
    }

    /** The zoom is kept in steps. On the time axis, those are the steps of the points that were enclosed. */
    zoomed(low, high) {
      if (low === undefined || high === undefined) return;
      const timed = this.figure.data.filter((trace) => trace.customdata ?? trace.meta);
      const steps = timed.flatMap(({ x, customdata, meta }) => (customdata ?? meta).filter((_, at) => x[at] >= low && x[at] <= high));
      if (!timed.length) zoomTo([Math.floor(low), Math.ceil(high)]);
      else if (steps.length) zoomTo([Math.min(...steps), Math.max(...steps)]);
      else this.draw();
    }

    get fileName() {
      return this.chart.title.replace(/[^\p{L}\p{N}._-]+/gu, "_");
    }

    saveCsv() {
      element("a", { href: stepwatch.viewUrl("points.csv", queryOf(this)), download: `${this.fileName}.csv` }).click();
    }

    savePng() {
      if (!this.figure) return;
      const text = this.chart.title.replaceAll("&", "&amp;").replaceAll("<", "&lt;");
      const named = (trace) => Boolean(trace.name && trace.line);
      const data = this.figure.data.map((trace) => ({ ...trace, showlegend: named(trace) }));
      const layout = { ...this.plot.layout, title: { text, x: 0.02 }, margin: { t: 64 }, showlegend: data.some(named) };
      Plotly.downloadImage({ data, layout }, { format: "png", filename: this.fileName, width: 960, height: 540, scale: 2 });
    }
  }

  const inView = new IntersectionObserver(
    (entries) => {
      for (const { target, isIntersecting } of entries) {
        target.card.visible = isIntersecting;
        target.card.update();
      }
    },
    { rootMargin: "120px" },
  );

  const resized = new ResizeObserver((entries) => {
    for (const { card } of entries.map((entry) => entry.target)) {
      const { clientWidth, clientHeight, layout } = card.plot;
      if (layout && (layout.width !== clientWidth || layout.height !== clientHeight)) card.draw();
    }
  });

  new MutationObserver(() => plotted.forEach((card) => card.draw())).observe(document.documentElement, {
    attributeFilter: ["data-mantine-color-scheme"],
  });

  let dragged = null;
  addEventListener("pointerdown", ({ target }) => (dragged = target.closest?.(".chart")?.card), true);
  for (const end of ["pointerup", "pointercancel"]) addEventListener(end, () => (dragged = null), true);

  const updateAll = () => Promise.all([...cards.values()].filter((card) => card.visible).map((card) => card.update()));

  function zoomTo(range) {
    remember({ from: range?.[0], to: range?.[1] });
    showZoom();
    return updateAll();
  }

  function showZoom() {
    const range = zoomRange();
    const close = element("span", { class: "icon icon-close" });
    const reset = { class: "submit quiet", "aria-label": "Reset zoom", title: "Reset zoom", onclick: () => zoomTo(null) };
    const button = range && element("button", reset, `Steps ${integer(range[0])} to ${integer(range[1])}`, close);
    document.getElementById("zoom").replaceChildren(button || element("span", { class: "hint" }, "Drag to zoom"));
  }

  /** Moves nothing that is in its place already, so that a new tag disturbs neither scrolling nor hovering. */
  function arrange(parent, children) {
    const wanted = new Set(children);
    for (const child of [...parent.children]) if (!wanted.has(child)) child.remove();
    children.forEach((child, at) => parent.children[at] === child || parent.insertBefore(child, parent.children[at]));
  }

  function cardFor(chart) {
    const key = JSON.stringify(chart.query);
    if (!cards.has(key)) cards.set(key, new Card(chart));
    cards.get(key).describe(chart);
    return cards.get(key).node;
  }

  function sectionFor({ title, charts }, searching) {
    if (!sections.has(title)) {
      const summary = element("summary", {}, element("h2", {}, title), element("span", { class: "hint" }));
      const made = element("details", { ontoggle: () => made.fill() }, summary, element("div", { class: "cards" }));
      made.open = charts.length <= MAX_OPEN_CHARTS;
      sections.set(title, made);
    }
    const section = sections.get(title);
    if (searching) section.open = true;
    section.querySelector("summary .hint").textContent = integer(charts.length);
    section.fill = () => arrange(section.lastChild, section.open ? charts.map(cardFor) : []);
    section.fill();
    return section;
  }

  function layOut(searching = false) {
    const place = document.getElementById("charts");
    if (!place || !settings) return;
    const matches = stepwatch.matcher(parameter("tags"));
    const found = groups
      .map(({ title, charts }) => ({ title, charts: charts.filter((chart) => matches(chart.title)) }))
      .filter(({ charts }) => charts.length);
    const nothing = element("p", { class: "hint nothing" }, groups.length ? "No tag matches." : "No charts yet.");
    arrange(place, found.length ? found.map((group) => sectionFor(group, searching)) : [nothing]);
    const histograms = groups.some(({ charts }) => charts.some(({ query }) => query.kind === "histogram"));
    place.parentNode.classList.toggle("has-histograms", histograms);
    showZoom();
    updateAll();
  }

  stepwatch.callbacks.chartsAdjusted = (tags, ...values) => {
    const searching = Boolean(tags) && (!settings || tags !== parameter("tags"));
    settings = Object.fromEntries(Object.keys(SETTINGS).map((name, at) => [name, values[at]]));
    const unusual = Object.entries(settings).map(([name, value]) => [name, value === SETTINGS[name] ? "" : value]);
    remember({ tags, ...Object.fromEntries(unusual) });
    stepwatch.whenShown("charts", () => layOut(searching));
    return dash_clientside.no_update;
  };

  on("leave", (path) => {
    for (const card of cards.values()) card.visible = false;
    settings = null;
    if (path === "/run" || path === "/compare") loadPlotly();
  });

  on("page", () => {
    for (const card of cards.values()) card.release();
    for (const collection of [cards, sections]) collection.clear();
    for (const observer of [inView, resized]) observer.disconnect();
    groups = [];
  });

  on("charts", (latest) => {
    groups = latest;
    layOut();
  });

  on("revisions", (latest) => {
    revisions = latest;
    updateAll();
  });

  // Catches up on what a drag or an outage held back.
  on("tick", updateAll);

  document.addEventListener("click", ({ target }) => {
    const range = target.closest("[data-zoom]")?.dataset.zoom;
    if (!range) return;
    stepwatch.set("tab", { value: "charts" });
    zoomTo(range.split(",").map(Number));
    const tabs = document.getElementById("tab");
    if (tabs.getBoundingClientRect().top > innerHeight - 380) tabs.scrollIntoView({ behavior: "smooth" });
  });
})();
