// Every form works without this file. It only adds conveniences.
import "./keys.js";

document.addEventListener("click", async ({ target }) => {
  if (!target.dataset.copy) return;
  await navigator.clipboard.writeText(document.getElementById(target.dataset.copy).textContent);
  target.textContent = "Copied";
});

// A button that would sign says which age.
const reading = document.getElementById("reading");
function nameTheAge() {
  const [years, months] = [reading.elements.years.value, reading.elements.months.value];
  for (const button of reading.querySelectorAll("[data-with-age]")) {
    button.dataset.idle ??= button.textContent;
    const { withAge, idle } = button.dataset;
    button.textContent = years || months ? withAge.replace("AGE", `${years || 0} y ${months || 0} m`) : idle;
  }
}
if (reading) {
  reading.addEventListener("input", nameTheAge);
  nameTheAge();
}

// A file over the limit is refused before minutes are spent on sending it.
for (const input of document.querySelectorAll("input[data-largest]")) {
  input.addEventListener("change", () => {
    const [size, largest] = [input.files[0]?.size ?? 0, Number(input.dataset.largest)];
    const megabytes = (bytes) => Math.ceil(bytes / 2 ** 20);
    input.setCustomValidity(size > largest ? `This file has ${megabytes(size)} MB, and the limit is ${megabytes(largest)}.` : "");
    input.reportValidity();
  });
}

// A double click would post twice. A second Ctrl+Enter would sign the next study before its hand has been shown.
let submittedAt = -Infinity;
document.addEventListener("submit", (event) => {
  if (event.target.method !== "post") return;
  const unseen = event.target === reading && document.querySelector(".pane img")?.complete === false;
  if (unseen || event.timeStamp - submittedAt < 1000) event.preventDefault();
  else submittedAt = event.timeStamp;
});

async function fetched(url, options) {
  const answer = await fetch(url, { redirect: "manual", ...options });
  return answer.ok ? new DOMParser().parseFromString(await answer.text(), "text/html") : null;
}

function renew(page) {
  for (const part of document.querySelectorAll("[data-live]")) {
    const fresh = page.getElementById(part.id);
    if (fresh && fresh.outerHTML !== part.outerHTML) part.replaceWith(fresh);
  }
}

// The list and its count follow the filters, so a download is always of what is on screen.
const filters = document.querySelector("form[role=search]");
let typingTimer, latestSearch;
filters?.addEventListener("input", () => {
  clearTimeout(typingTimer);
  typingTimer = setTimeout(async () => {
    const given = [...new FormData(filters)].filter(([, value]) => value);
    const url = (latestSearch = `${location.pathname}?${new URLSearchParams(given)}`);
    if (!filters.checkValidity()) return;
    const page = await fetched(url);
    if (url !== latestSearch) return;
    if (!page) return location.assign(url);
    history.replaceState(null, "", url);
    renew(page);
  }, 350);
});

// While something is under way, the page follows it. The figures that a reader may be signing never change in place.
async function follow(pause) {
  if (!document.querySelector("[data-pending]")) return;
  await new Promise((resolve) => setTimeout(resolve, pause));
  if (!document.hidden) {
    const page = await fetched(location.href, { headers: { "x-boneage-poll": "1" } }).catch(() => undefined);
    if (page === null) return;
    if (page && document.getElementById("waiting") && !page.getElementById("waiting")) return location.reload();
    if (page) renew(page);
  }
  follow(Math.min(pause * 1.3, 4000));
}
follow(400);
