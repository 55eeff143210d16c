for (const header of document.querySelectorAll("table.sortable th")) {
  header.addEventListener("click", () => {
    const table = header.closest("table");
    const sign = header.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    const cell = (row) => row.cells[header.cellIndex];
    const order = (a, b) =>
      "value" in a.dataset ? a.dataset.value - b.dataset.value : a.textContent.localeCompare(b.textContent);
    const body = table.tBodies[0];
    body.append(...[...body.rows].sort((a, b) => sign * order(cell(a), cell(b))));
    for (const other of table.querySelectorAll("th")) other.removeAttribute("aria-sort");
    header.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  });
}
