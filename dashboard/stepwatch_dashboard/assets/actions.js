// Sends what buttons and forms ask for to actions.py, and shows how it went.

(() => {
  const { element, set } = stepwatch;
  const COLOURS = { healthy: "green", warning: "yellow", failed: "red" };
  const GIVE_UP_MS = 30000;
  let serial = 0;
  let asker = null;
  // Put back once a form has done its job, so that a secret URL does not linger in it.
  const blankForms = new Map();

  function ask(origin, request) {
    if (origin.ariaBusy) return;
    if (asker) asker.ariaBusy = null;
    asker = origin;
    origin.ariaBusy = "true";
    // Dash does not call back if the request fails.
    setTimeout(() => (origin.ariaBusy = null), GIVE_UP_MS);
    set("action", { data: { ...request, serial: ++serial } });
  }

  stepwatch.callbacks.actionDone = (outcome) => {
    if (!outcome) return;
    const { message, tone } = outcome;
    const dialog = asker.closest("[data-dialog]")?.dataset.dialog;
    const place = asker.querySelector(".outcome");
    asker.ariaBusy = null;
    if (place && tone !== "healthy") {
      const icon = element("span", { class: `icon icon-${tone}` });
      place.replaceChildren(element("div", { class: `notice ${tone}` }, icon, element("div", {}, message)));
    } else {
      if (dialog) set(dialog, { opened: false, children: structuredClone(blankForms.get(dialog)) });
      const notification = { action: "show", id: `outcome-${serial}`, message, color: COLOURS[tone], withBorder: true };
      set("notifications", { sendNotifications: [{ ...notification, autoClose: tone === "healthy" ? 5000 : 15000 }] });
    }
    stepwatch.refresh();
    stepwatch.emit("change");
  };

  document.addEventListener("click", ({ target }) => {
    const button = target.closest("[data-action]");
    if (button) ask(button, JSON.parse(button.dataset.action));
    const dialog = target.closest("[data-opens]")?.dataset.opens;
    if (!dialog) return;
    if (!blankForms.has(dialog))
      blankForms.set(dialog, structuredClone(dash_component_api.getLayout(dialog).props.children));
    set(dialog, { opened: true });
  });

  document.addEventListener("submit", (event) => {
    const form = event.target;
    if (!form.dataset.form) return;
    event.preventDefault();
    ask(form, { ...Object.fromEntries(new FormData(form)), action: form.dataset.form });
  });
})();
