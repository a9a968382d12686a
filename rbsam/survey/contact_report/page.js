"use strict";
// The page is complete without this script, which adds sorting, filtering and zooming.

const MOST_ZOOM = 4096;
const CELL = 4;
const CORNERS = [[7, -5], [-7, -5], [7, 15], [-7, 15]]; // from a dot to its label's baseline

function sortRows(table, heading) {
  const isAscending = heading.getAttribute("aria-sort") !== "ascending";
  for (const other of table.tHead.rows[0].cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", isAscending ? "ascending" : "descending");
  const isNumber = heading.classList.contains("number");
  const collator = new Intl.Collator(undefined, { numeric: true });
  const body = table.tBodies[0];
  const entries = Array.from(body.rows, (row) => {
    const text = row.cells[heading.cellIndex].textContent.trim();
    return { row, text, number: parseFloat(text.replace("≥", "")) };
  });
  entries.sort((a, b) => {
    if (!a.text || !b.text) return !a.text - !b.text; // empty cells come last either way
    const order = isNumber ? a.number - b.number : collator.compare(a.text, b.text);
    return isAscending ? order : -order;
  });
  body.replaceChildren();
  for (const entry of entries) body.append(entry.row);
}

function filterRows(table, query) {
  const rows = Array.from(table.tBodies[0].rows);
  for (const row of rows) {
    const sheet = document.getElementById(row.querySelector("a").hash.slice(1));
    const text = `${row.textContent} ${sheet.textContent}`.toLowerCase();
    row.hidden = !text.includes(query.trim().toLowerCase());
  }
  const shown = rows.filter((row) => !row.hidden).length;
  const notice = document.getElementById("filtered");
  notice.hidden = shown === rows.length;
  notice.textContent = `The list shows ${shown} of ${rows.length} contacts: those with "${query}".`;
}

// The cells of a coarse grid over the map that a rectangle touches.
function cellsUnder(left, top, width, height) {
  const cells = [];
  for (let i = Math.floor(left / CELL); i * CELL <= left + width; i++) {
    for (let j = Math.floor(top / CELL); j * CELL <= top + height; j++) cells.push(`${i},${j}`);
  }
  return cells;
}

// Each label takes the first free corner around its dot. Returns whether all have found one.
function placeLabels(marks) {
  const taken = new Set(marks.flatMap(({ x, y }) => cellsUnder(x - 2, y - 2, 4, 4)));
  let allFit = true;
  for (const { label, x, y } of marks) {
    const length = 7.5 * label.textContent.length;
    const cellsAt = ([right, down]) => cellsUnder(x + right - (right < 0) * length, y + down - 11, length, 11);
    const free = CORNERS.find((corner) => !cellsAt(corner).some((cell) => taken.has(cell)));
    label.style.display = free ? "" : "none";
    allFit &&= Boolean(free);
    if (!free) continue;
    label.setAttribute("x", free[0]);
    label.setAttribute("y", free[1]);
    label.style.textAnchor = free[0] < 0 ? "end" : "start";
    for (const cell of cellsAt(free)) taken.add(cell);
  }
  return allFit;
}

function drawScaleBar(bar, zoom) {
  const longest = bar.dataset.metres / zoom;
  const power = 10 ** Math.floor(Math.log10(longest) + 1e-9);
  const metres = power * [5, 2, 1].find((step) => step * power <= longest * 1.001);
  bar.querySelector("path").setAttribute("d", `M0,-6V0H${(bar.dataset.length * metres) / longest}V-6`);
  bar.querySelector("text").textContent = `${metres.toLocaleString("en")} m`;
}

function makeZoomable(figure) {
  const svg = figure.querySelector("svg");
  const { width, height } = svg.viewBox.baseVal;
  let zoom = 1, left = 0, top = 0; // a point of the whole map is shown at zoom * x + left

  function draw() {
    left = Math.min(0, Math.max(left, width * (1 - zoom)));
    top = Math.min(0, Math.max(top, height * (1 - zoom)));
    svg.classList.toggle("enlarged", zoom > 1);
    svg.querySelector(".ground").setAttribute("transform", `translate(${left} ${top}) scale(${zoom})`);
    for (const text of svg.querySelectorAll(".meridian")) text.setAttribute("x", zoom * text.dataset.x + left);
    for (const text of svg.querySelectorAll(".parallel")) text.setAttribute("y", zoom * text.dataset.y + top);
    const marks = Array.from(svg.querySelectorAll(".mark, .start"), (mark) => {
      const x = zoom * mark.dataset.x + left, y = zoom * mark.dataset.y + top;
      mark.setAttribute("transform", `translate(${x} ${y})`);
      return { label: mark.querySelector("text"), x, y };
    });
    const inView = marks.filter(({ x, y }) => x >= 0 && y >= 0 && x <= width && y <= height);
    figure.querySelector(".crowded").hidden = placeLabels(inView);
    drawScaleBar(svg.querySelector(".scale"), zoom);
  }

  function zoomAbout(x, y, factor) {
    const change = Math.min(Math.max(zoom * factor, 1), MOST_ZOOM) / zoom;
    zoom *= change;
    left = x - (x - left) * change;
    top = y - (y - top) * change;
    draw();
  }

  const pointOf = (event) => new DOMPoint(event.clientX, event.clientY).matrixTransform(svg.getScreenCTM().inverse());
  let held;
  for (const button of figure.querySelectorAll("button")) {
    button.addEventListener("click", () => zoomAbout(width / 2, height / 2, button.dataset.factor));
  }
  svg.addEventListener("dblclick", (event) => zoomAbout(pointOf(event).x, pointOf(event).y, 2));
  svg.addEventListener("pointerdown", (event) => { held = pointOf(event); });
  window.addEventListener("pointerup", () => { held = undefined; });
  svg.addEventListener("pointermove", (event) => {
    if (!held || !event.buttons) return;
    const point = pointOf(event);
    left += point.x - held.x;
    top += point.y - held.y;
    held = point;
    draw();
  });
  window.addEventListener("beforeprint", () => zoomAbout(0, 0, 0));
  draw();
}

for (const control of document.querySelectorAll(".controls")) control.hidden = false;
document.querySelectorAll(".map").forEach(makeZoomable);
const table = document.querySelector("#list table");
if (table) {
  for (const heading of table.tHead.rows[0].cells) {
    heading.addEventListener("click", () => sortRows(table, heading));
  }
  document.querySelector("#list input").addEventListener("input", (event) => filterRows(table, event.target.value));
}
