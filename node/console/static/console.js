// Every page works without this file. It adds copy buttons, and refreshes a study that is still on its way.

for (const button of document.querySelectorAll("[data-copy]")) {
  button.addEventListener("click", async () => {
    await navigator.clipboard.writeText(document.getElementById(button.dataset.copy).textContent);
    button.textContent = "Copied";
  });
}

// Never under a reader's hands, and not for ever, which would keep an unattended session alive.
const refreshes = history.state?.refreshes ?? 0;
if (document.querySelector("[data-refresh]") && refreshes < 12) {
  const timer = setTimeout(() => {
    history.replaceState({ refreshes: refreshes + 1 }, "");
    location.reload();
  }, 700 * 1.4 ** refreshes);
  for (const event of ["focusin", "input", "submit"]) document.addEventListener(event, () => clearTimeout(timer));
}
