// A click on a column's heading sorts its table, and another reverses it.

const byWords = new Intl.Collator("en", { numeric: true }).compare;

/** A cell's number if it has one, or else its text. An empty cell has neither. */
function sortKey(cell) {
  const number = cell.querySelector("data")?.value;
  if (number !== undefined) return Number(number);
  return cell.textContent === "–" ? undefined : cell.textContent;
}

function sortBy(heading) {
  const body = heading.closest("table").tBodies[0];
  const direction = heading.ariaSort === "ascending" ? -1 : 1;
  for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
  heading.ariaSort = direction > 0 ? "ascending" : "descending";
  const compare = ({ key: a }, { key: b }) => {
    if (a === undefined || b === undefined) return (a === undefined) - (b === undefined); // last, either way
    return direction * (typeof a === "number" && typeof b === "number" ? (a > b) - (a < b) : byWords(a, b));
  };
  const rows = [...body.rows].map((row) => ({ row, key: sortKey(row.cells[heading.cellIndex]) }));
  body.append(...rows.sort(compare).map(({ row }) => row));
}

/** The rows of a comparison have different units, so there is nothing to sort them by. */
function makeTablesSortable() {
  for (const heading of document.querySelectorAll(":is(.details, .rivals) table:has(tbody tr + tr) thead th")) {
    const button = html("button", { type: "button", class: "sort" }, [...heading.childNodes]);
    button.addEventListener("click", () => sortBy(heading));
    heading.append(button);
  }
}
