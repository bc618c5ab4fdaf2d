import { useMutation, useQueryClient, type UseMutationResult } from "@tanstack/preact-query";

import { toast } from "../ui/Toasts";

/** Something that changes the fleet. It returns the words that confirm it, and every view is then read again. */
export function useAction<Input = void>(act: (input: Input) => Promise<string | void>): UseMutationResult<string | void, Error, Input> {
  const cache = useQueryClient();
  return useMutation({
    mutationFn: act,
    onSuccess: (said) => void (said && toast(said)),
    onError: (error) => toast(error.message, "bad"),
    onSettled: () => void cache.invalidateQueries(),
  });
}
