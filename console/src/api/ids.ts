/** The view that shows an id, if the text has the form of one. */
export function viewOfId(text: string): "executions" | "sessions" | undefined {
  if (/^[jc][a-z]-[0-9a-f]{32}$/.test(text)) return "executions";
  if (/^s[a-z]-[0-9a-f]{16}-[0-9a-f]{32}$/.test(text)) return "sessions";
}
