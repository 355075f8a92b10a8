// Draws one of the server's figures in the page's theme. The one-file report uses this too.

(() => {
  const CONFIG = { displayModeBar: false, showSendToCloud: false, doubleClick: false, showTips: false };

  function themed(layout) {
    const style = getComputedStyle(document.documentElement);
    const colour = (name) => style.getPropertyValue(name).trim();
    const axis = { gridcolor: colour("--grid"), zeroline: false, ticks: "", exponentformat: "e", ticklabelstandoff: 4 };
    const spike = { showspikes: true, spikemode: "across", spikethickness: -1, spikedash: "solid" };
    return {
      showlegend: false,
      margin: { l: 52, r: 12, t: 20, b: 26 },
      font: { family: colour("--sans"), size: 11, color: colour("--muted") },
      paper_bgcolor: colour("--surface"),
      plot_bgcolor: colour("--surface"),
      hoverlabel: { bgcolor: colour("--surface"), bordercolor: colour("--line"), font: { color: colour("--text") } },
      // On a touch screen, a drag has to scroll the page.
      dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",
      ...layout,
      xaxis: {
        ...axis,
        ...spike,
        spikecolor: colour("--line-strong"),
        showgrid: false,
        showline: true,
        linecolor: colour("--line"),
        nticks: 6,
        tickangle: 0,
        exponentformat: "SI",
        ...layout.xaxis,
      },
      yaxis: { ...axis, fixedrange: true, nticks: 6, automargin: true, ...layout.yaxis },
    };
  }

  stepwatch.plot = (place, { data, layout }, config = {}) => {
    const size = { width: place.clientWidth, height: place.clientHeight };
    // Plotly writes into what it is given, and the figure is needed again when the theme or the width changes.
    return Plotly.react(place, data, { ...themed(structuredClone(layout)), ...size }, { ...CONFIG, ...config });
  };
})();
