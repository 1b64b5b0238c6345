// The place in the report, kept in the address: #round=2&problem=00838b98&step=14

const addressed = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
const listeners = [];

/** Call `listener` with each new place, whether a click or the Back button led there. */
function onPlace(listener) {
  listeners.push(listener);
  addEventListener("popstate", () => listener(addressed()));
}

function go(place, { replace = false } = {}) {
  const parts = Object.entries(place).filter(([, value]) => value !== undefined);
  const query = new URLSearchParams(parts);
  if (location.hash !== `#${query}`)
    history[replace ? "replaceState" : "pushState"](null, "", `#${query}`);
  for (const listener of listeners) listener(Object.fromEntries(query));
}

function press(buttons, pressed) {
  for (const button of buttons) button.setAttribute("aria-pressed", button === pressed);
}
