/** Has the browser save a file. Its type is never one that the browser would show, since the address has the console's origin. */
export function save(name: string, content: BlobPart): void {
  const href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  Object.assign(document.createElement("a"), { href, download: name.split("/").at(-1) || "file" }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
