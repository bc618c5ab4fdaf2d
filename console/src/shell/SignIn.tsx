import { useMutation } from "@tanstack/preact-query";
import type { VNode } from "preact";

import { api, body, refusedAs } from "../api/client";
import { apiKey, setKey } from "../api/key";
import { Button } from "../ui/Button";
import { fieldsOf, type Fields } from "../ui/Dialog";
import { Field } from "../ui/Fields";
import { Notice } from "../ui/States";
import { Brand, Dunes } from "./Brand";

async function signIn(field: Fields): Promise<void> {
  const key = field("key").trim();
  if (!/^[ -~]+$/.test(key)) throw new Error("A key has only ASCII letters, digits and signs. Paste it again.");
  const caller = await body(api.GET("/v1/caller", { headers: { Authorization: `Bearer ${key}` } })).catch((error: unknown) => {
    if (!refusedAs(error, "unauthenticated")) throw error;
  });
  // A fleet whose tenants have no keys ignores any but an operator's.
  if (!caller || (caller.keyless && !caller.operator))
    throw new Error("The fleet does not know this key. Enter the key itself, not its digest from the policy.");
  if (key === apiKey.value) location.reload(); // The policy has it again.
  setKey(key, field("lasting") !== "");
}

export function SignIn({ onBack }: { onBack?: () => void }): VNode {
  const attempt = useMutation({ mutationFn: signIn });
  return (
    <main class="sign-in">
      <Brand />
      <form
        class="card stack"
        method="post"
        onSubmit={(event) => {
          event.preventDefault();
          attempt.mutate(fieldsOf(event.currentTarget));
        }}
      >
        <h1>Sign in</h1>
        <p class="muted">
          A tenant's key shows its own work, and an operator's shows everyone's. <code>sandfleet key</code> makes one for the policy.
        </p>
        <Field label="API key">
          <input name="key" type="password" class="mono" required autofocus autocomplete="off" />
        </Field>
        <label class="check">
          <input name="lasting" type="checkbox" /> Keep it on this device
        </label>
        {attempt.error ? (
          <Notice tone="bad">{attempt.error.message}</Notice>
        ) : (
          apiKey.value && <Notice tone="warn">The fleet no longer knows the key that you used.</Notice>
        )}
        <Button submit kind="primary" busy={attempt.isPending}>
          Sign in
        </Button>
        {onBack && <Button onClick={onBack}>Go on without a key</Button>}
      </form>
      <Dunes />
    </main>
  );
}
