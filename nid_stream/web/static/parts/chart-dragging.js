// Choose a period by dragging on a chart, and show where a short one lies among the days around it.

const LEAST_DRAG_PIXELS = 8;

/** The canvas that is being dragged on, and the pixels at which that began and has arrived. */
let drag = null;

/** Return the pixels to shade: those dragged over, or the period's if the chart shows more days. */
function shadedPixels({ canvas, scales: { x } }) {
  if (drag?.canvas === canvas) return [drag.from, drag.to];
  const [first, last] = (state.view?.overview.period ?? []).map(placeOfDate);
  const isShort = last - first < 6 * DAY;
  return isShort ? [first - DAY / 2, last + DAY / 2].map((place) => x.getPixelForValue(place)) : [];
}

const PERIOD_SHADE = {
  id: "periodShade",
  beforeDatasetsDraw(chart) {
    const { left, right, top, height } = chart.chartArea;
    const [from, to] = shadedPixels(chart).map((pixel) => Math.min(Math.max(pixel, left), right));
    if (from === to) return;
    chart.ctx.fillStyle = resolved("var(--accent)", 0.12);
    chart.ctx.fillRect(from, top, to - from, height);
  },
};

function listenForDragging(canvas) {
  const chart = () => window.Chart?.getChart(canvas);
  const end = () => {
    drag = null;
    chart()?.draw();
  };
  canvas.addEventListener("pointerdown", ({ offsetX, pointerId, button }) => {
    if (button || !chart() || canvas.dataset.axis === "documents") return;
    drag = { canvas, from: offsetX, to: offsetX };
    canvas.setPointerCapture(pointerId);
  });
  canvas.addEventListener("pointermove", ({ offsetX }) => {
    if (!drag) return;
    drag.to = offsetX;
    chart().draw();
  });
  canvas.addEventListener("pointercancel", end);
  canvas.addEventListener("pointerup", () => {
    if (drag && Math.abs(drag.to - drag.from) >= LEAST_DRAG_PIXELS) {
      const { x } = chart().scales;
      const places = [drag.from, drag.to].map((pixel) => Math.min(Math.max(x.getValueForPixel(pixel), x.min), x.max));
      const [since, until] = places.map(canvas.dataset.axis === "date" ? dateAtPlace : dayOf).sort();
      go(changedAddress({ since, until }));
    }
    end();
  });
}
