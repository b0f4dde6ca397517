// Every page works without this file. It only adds conveniences.

for (const button of document.querySelectorAll("[data-copy]")) {
  button.addEventListener("click", async () => {
    await navigator.clipboard.writeText(document.getElementById(button.dataset.copy).textContent);
    button.textContent = "Copied";
  });
}

// With their own age typed in, a reader who pressed Accept would accept the other one.
const correction = document.getElementById("correction");
const accept = document.querySelector("form[action$='/accept'] button");
if (correction && accept) {
  const update = () => (accept.disabled = Boolean(correction.years.value || correction.months.value));
  correction.addEventListener("input", update);
  update();
}

// A double click would post twice, and show the second post's refusal.
for (const form of document.querySelectorAll("form[method=post]")) {
  let last = -Infinity;
  form.addEventListener("submit", (event) => {
    if (event.timeStamp - last < 1000) event.preventDefault();
    else last = event.timeStamp;
  });
}

// A study that is on its way refreshes itself.
// Never under a reader's hands, and not for ever, which would keep an unattended session alive.
const refreshes = history.state?.refreshes ?? 0;
if (document.querySelector("[data-refresh]") && refreshes < 12) {
  const timer = setTimeout(() => {
    history.replaceState({ refreshes: refreshes + 1 }, "");
    location.reload();
  }, 700 * 1.4 ** refreshes);
  for (const event of ["focusin", "input", "submit"]) document.addEventListener(event, () => clearTimeout(timer));
}
