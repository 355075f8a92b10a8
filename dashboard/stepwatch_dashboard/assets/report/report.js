// Only for the one-file report: draws its figures as they come into view.

(() => {
  const dark = matchMedia("(prefers-color-scheme: dark)").matches;
  document.documentElement.dataset.mantineColorScheme = dark ? "dark" : "light";

  const figures = JSON.parse(document.getElementById("figures").textContent);
  const places = [...document.querySelectorAll(".plot")];
  const draw = (place) => stepwatch.plot(place, figures[places.indexOf(place)], { doubleClick: "reset" });

  const inView = new IntersectionObserver((entries) => {
    for (const { target, isIntersecting } of entries) if (isIntersecting && !target.layout) draw(target);
  });
  places.forEach((place) => inView.observe(place));
  addEventListener("beforeprint", () => places.forEach(draw));
  addEventListener("resize", () => places.filter((place) => place.layout).forEach(draw));

  document.addEventListener("click", async ({ target }) => {
    const lane = target.closest("[data-zoom]");
    for (const place of lane?.closest("article").querySelectorAll(".plot") ?? []) {
      await draw(place);
      Plotly.relayout(place, { "xaxis.range": lane.dataset.zoom.split(",").map(Number) });
    }
  });
})();
