// Draws the timeline. Text from the run only ever goes into text nodes.
"use strict";
(() => {
  const mark = document.querySelector("#cause-log mark");
  if (mark) mark.parentElement.scrollTop = mark.offsetTop - mark.parentElement.clientHeight / 3;
  const section = document.getElementById("timeline");
  if (!section) return;
  const data = JSON.parse(section.dataset.timeline);
  const [LEFT, AXIS, ROW, PLOT, LETTER, NARROWEST] = [230, 18, 17, 74, 6.2, 0.5];
  const KINDS = { phase: "rollout phase", fault: "fault", leader: "leader", down: "down", outage: "outage or wait", violation: "violation" };
  const ANSWERS = { success: "success", slow: "success after 1s or more", throttled: "429", error: "other error", silence: "no answer" };
  const whole = [data.from, Math.max(data.to, data.from + NARROWEST)];
  let [from, to] = whole;
  let width = 0;

  function add(parent, name, attributes, text) {
    const element = document.createElementNS("http://www.w3.org/2000/svg", name);
    for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
    if (text !== undefined) element.textContent = text;
    return parent.appendChild(element);
  }

  const svg = add(section, "svg", { tabindex: 0, role: "group", "aria-label": "Timeline" });
  const x = (time) => LEFT + ((Math.min(Math.max(time, from), to) - from) / (to - from)) * (width - LEFT);
  const timeAt = (left) => from + ((left - LEFT) / (width - LEFT)) * (to - from);
  const pointer = (event) => Math.min(Math.max(event.clientX - svg.getBoundingClientRect().left, LEFT), width);
  const seconds = (time) => `${+time.toFixed(2)}s`;

  function show(start, end) {
    const length = Math.min(Math.max(end - start, NARROWEST), whole[1] - whole[0]);
    from = Math.min(Math.max(start, whole[0]), whole[1] - length);
    to = from + length;
    draw();
  }
  const zoom = (factor, around = (from + to) / 2) => show(around - (around - from) * factor, around + (to - around) * factor);
  const pan = (share) => show(from + (to - from) * share, to + (to - from) * share);

  function openViolation(number) {
    const details = document.getElementById(`violation-${number}`);
    details.open = true;
    details.scrollIntoView({ block: "nearest" });
  }

  function drawPatterns() {
    for (const [id, kind, d] of [["hatched", "outage", "M0 6L6 0"], ["crossed", "silence", "M0 3H6M3 0V6"]]) {
      const pattern = add(svg, "pattern", { id, class: kind, width: 6, height: 6, patternUnits: "userSpaceOnUse" });
      add(pattern, "rect", { width: 6, height: 6 });
      add(pattern, "path", { d });
    }
  }

  function drawLegend(names, top) {
    let left = LEFT;
    for (const [kind, name] of Object.entries(names)) {
      add(add(svg, "g", { class: `bar key ${kind}` }), "rect", { x: left, y: top + 3, width: 22, height: ROW - 6 });
      add(svg, "text", { x: left + 27, y: top + 12, class: "faint" }, name);
      left += 45 + name.length * LETTER;
    }
    return top + ROW;
  }

  function drawRow(row, top) {
    const bars = row.bars.filter((bar) => bar.to >= from && bar.from <= to);
    for (const bar of bars) {
      const left = Math.min(x(bar.from), width - 3);
      const length = Math.max(x(bar.to) - left, 3);
      const group = add(svg, "g", { class: `bar ${bar.kind}` });
      add(group, "title", {}, `${bar.label}\n${seconds(bar.from)} to ${seconds(bar.to)}`);
      add(group, "rect", { x: left, y: top + 1, width: length, height: ROW - 2 });
      const fits = Math.floor((length - 6) / (bar.kind === "violation" ? LETTER + 1 : LETTER));
      const outlasts = (other) => other.to > bar.to || (other.to === bar.to && other.from < bar.from);
      const next = Math.min(width, ...bars.filter(outlasts).map((other) => x(other.from)));
      if (fits < bar.label.length && next - left - length > bar.label.length * LETTER + 6) {
        add(svg, "text", { x: left + length + 3, y: top + 12, class: "label" }, bar.label);
      } else if (fits >= Math.min(4, bar.label.length)) {
        const label = fits < bar.label.length ? `${bar.label.slice(0, fits - 1)}…` : bar.label;
        add(group, "text", { x: left + 4, y: top + 12, class: "label" }, label);
      }
      if (bar.opens !== null) group.dataset.opens = bar.opens;
    }
  }

  function drawLanes(top, backdrop) {
    data.lanes.forEach((lane, number) => {
      const height = Math.max(lane.rows.length, 1) * ROW + 6;
      if (number % 2 === 0) add(backdrop, "rect", { y: top, width, height, class: "band" });
      add(svg, "text", { x: 4, y: top + 15, class: "lane" }, lane.name);
      lane.rows.forEach((row, index) => {
        add(svg, "text", { x: LEFT - 8, y: top + 15 + index * ROW, "text-anchor": "end", class: "faint" }, row.name);
        drawRow(row, top + 3 + index * ROW);
      });
      top += height;
    });
    return top;
  }

  function drawScale(name, top, marks) {
    add(svg, "text", { x: 4, y: top + 12, class: "lane" }, name);
    for (const [y, label] of marks) {
      add(svg, "line", { x1: LEFT, x2: width, y1: y, y2: y, class: "tick" });
      add(svg, "text", { x: LEFT - 8, y: y + 4, "text-anchor": "end", class: "faint" }, label);
    }
  }

  function drawLatency(buckets, top) {
    const y = (millis) => top + PLOT * (1 - Math.log10(Math.min(Math.max(millis, 1), 20000)) / 4.3);
    drawScale("latency", top, [[y(1), "1ms"], [y(100), "100ms"], [y(10000), "10s"]]);
    add(svg, "text", { x: 4, y: top + 27, class: "faint" }, "solid: median");
    add(svg, "text", { x: 4, y: top + 41, class: "faint" }, "dashed: slowest");
    for (const line of ["slowest", "median"]) {
      const points = buckets.map((bucket) => `${x(bucket.at + data.plots.width / 2)},${y(bucket[line])}`);
      add(svg, "polyline", { points: points.join(" "), class: line });
    }
    return top + PLOT + 14;
  }

  function drawAnswers(buckets, top) {
    const total = (bucket) => Object.values(bucket.answers).reduce((sum, count) => sum + count, 0);
    const most = Math.max(1, ...buckets.map(total));
    drawScale("answers", top, [[top, `${Math.round(most / data.plots.width)} a second`], [top + PLOT, "0"]]);
    for (const bucket of buckets) {
      const [left, right] = [x(bucket.at), x(bucket.at + data.plots.width)];
      let base = top + PLOT;
      for (const kind of Object.keys(ANSWERS).reverse().filter((kind) => bucket.answers[kind])) {
        const height = (bucket.answers[kind] / most) * PLOT;
        base -= height;
        const group = add(svg, "g", { class: `bar column ${kind}` });
        add(group, "title", {}, `${ANSWERS[kind]}: ${bucket.answers[kind]} sent from ${seconds(bucket.at)}`);
        add(group, "rect", { x: left, y: base, width: right - left, height });
      }
    }
    return drawLegend(ANSWERS, top + PLOT + 2);
  }

  function drawAxis(top, bottom, backdrop) {
    const least = ((to - from) / (width - LEFT)) * 70;
    const step = [1, 2, 5, 10].map((digit) => digit * 10 ** Math.floor(Math.log10(least))).find((step) => step >= least);
    for (let tick = Math.ceil(from / step); tick * step <= to; tick++) {
      const left = x(tick * step);
      add(backdrop, "line", { x1: left, x2: left, y1: top + 4, y2: bottom, class: "tick" });
      if (left < width - 40) add(backdrop, "text", { x: left + 3, y: top + 13, class: "faint" }, seconds(tick * step));
    }
  }

  function draw() {
    width = Math.max(svg.getBoundingClientRect().width, LEFT + 100);
    svg.replaceChildren();
    drawPatterns();
    const backdrop = add(svg, "g", {});
    const axis = drawLegend(KINDS, 0);
    const buckets = data.plots.buckets.filter((bucket) => bucket.at + data.plots.width > from && bucket.at < to);
    const bottom = drawAnswers(buckets, drawLatency(buckets, drawLanes(axis + AXIS, backdrop) + 10));
    drawAxis(axis, bottom - ROW, backdrop);
    svg.setAttribute("height", bottom);
    add(svg, "line", { id: "guide", class: "guide", y1: axis, y2: bottom, x1: -1, x2: -1 });
    add(svg, "rect", { id: "selection", class: "selection", height: bottom, width: 0 });
    document.getElementById("shown").textContent = `${seconds(from)} to ${seconds(to)}`;
  }

  let press = null;
  svg.addEventListener("pointerdown", (event) => (press = { left: pointer(event), opens: event.target.closest("[data-opens]") }));
  window.addEventListener("pointermove", (event) => {
    const left = pointer(event);
    for (const end of ["x1", "x2"]) svg.getElementById("guide").setAttribute(end, left);
    if (!press) return;
    svg.getElementById("selection").setAttribute("x", Math.min(left, press.left));
    svg.getElementById("selection").setAttribute("width", Math.abs(left - press.left));
  });
  window.addEventListener("pointercancel", () => (press = null));
  window.addEventListener("pointerup", (event) => {
    if (!press) return;
    const [left, right] = [press.left, pointer(event)].sort((a, b) => a - b);
    svg.getElementById("selection").setAttribute("width", 0);
    if (right - left > 5) show(timeAt(left), timeAt(right));
    else if (press.opens) openViolation(press.opens.dataset.opens);
    press = null;
  });
  svg.addEventListener("wheel", (event) => {
    if (event.ctrlKey) zoom(event.deltaY > 0 ? 1.25 : 0.8, timeAt(pointer(event)));
    else if (event.shiftKey) pan(Math.sign(event.deltaX || event.deltaY) / 10);
    else return;
    event.preventDefault();
  }, { passive: false });
  svg.addEventListener("keydown", (event) => {
    const moves = { ArrowLeft: () => pan(-0.2), ArrowRight: () => pan(0.2), "+": () => zoom(0.5), "-": () => zoom(2) };
    moves[event.key]?.();
  });
  document.getElementById("zoom-in").addEventListener("click", () => zoom(0.5));
  document.getElementById("zoom-out").addEventListener("click", () => zoom(2));
  document.getElementById("zoom-reset").addEventListener("click", () => show(...whole));
  window.addEventListener("resize", draw);
  const [start, end] = data.focus ?? whole;
  const margin = Math.max((end - start) / 4, 3);
  show(start - margin, end + margin);
})();
