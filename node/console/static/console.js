// Every page works without this file. It only adds conveniences.

for (const button of document.querySelectorAll("[data-copy]")) {
  button.addEventListener("click", async () => {
    await navigator.clipboard.writeText(document.getElementById(button.dataset.copy).textContent);
    button.textContent = "Copied";
  });
}

// With a change typed in, a reader who pressed Accept would lose it, and accept the report as it was.
const correction = document.getElementById("correction");
const accept = document.querySelector("form[action$='/accept'] button");
if (correction && accept) {
  const boxes = ["years", "months", "sex", "height_cm", "birth_date"];
  const update = () => (accept.disabled = boxes.some((name) => correction[name].value));
  correction.addEventListener("input", update);
  update();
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
