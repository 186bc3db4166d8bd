// Light or dark: the system's, until the reader switches it. Charts must then be drawn again.

function listenForTheme(redraw) {
  const { dataset } = document.documentElement;
  const prefersDark = matchMedia("(prefers-color-scheme: dark)");
  const withStorage = (action) => {
    try {
      action();
    } catch {
      // The browser allows no storage, so the choice lasts for this visit.
    }
  };
  withStorage(() => localStorage.theme && (dataset.theme = localStorage.theme));
  prefersDark.addEventListener("change", redraw);
  byId("theme").addEventListener("click", () => {
    const isDark = dataset.theme ? dataset.theme === "dark" : prefersDark.matches;
    dataset.theme = isDark ? "light" : "dark";
    withStorage(() => (localStorage.theme = dataset.theme));
    redraw();
  });
}
