package client_test

import (
	"io"
	"strings"
	"testing"

	"github.com/sandfleet/sandfleet/client"
	"github.com/sandfleet/sandfleet/schema"
)

func TestACommandTakesItsFolderFilesAndArguments(t *testing.T) {
	overBoth(t, func(t *testing.T, c *client.Client) {
		req := schema.Request{
			Command: []string{"../main.py", "a b"}, Args: []string{"$HOME"}, Cwd: "work", Collect: []string{"work/out"},
			Files: []schema.InputFile{
				{Path: "main.py", Mode: "0755", Text: "#!/bin/sh\necho \"$PWD|$1|$2|$(stat -c %a secret)\" | tee out"},
				{Path: "work/secret", Mode: "600"},
			},
		}
		const want = "/home/user/work|a b|$HOME|600\n"
		job, cell := must(c.Run(t.Context(), req)), must(newSession(t, c, schema.Limits{}).Run(t.Context(), req))
		for _, res := range []schema.Result{job, cell} {
			if res.Stdout != want || len(res.Files) != 1 || string(res.Files[0].Bytes) != want {
				t.Errorf("got %+v", res)
			}
		}
		req.Cases = []schema.Case{{}, {Args: []string{"own"}}}
		if res := must(c.Run(t.Context(), req)); len(res.Cases) != 2 || res.Cases[0].Stdout != want || !strings.Contains(res.Cases[1].Stdout, "|a b|own|") {
			t.Errorf("the cases gave %+v", res)
		}
		_, err := c.Run(t.Context(), schema.Request{Command: []string{"echo", "\xff"}})
		expectRefusal(t, err, schema.CodeInvalidRequest)
	})
}

func TestFileCallsHaveTheRightsOfTheirUser(t *testing.T) {
	overBoth(t, func(t *testing.T, c *client.Client) {
		const folder, name = "/etc/private", "/etc/private/a?user=user"
		ctx, user := t.Context(), newSession(t, c, schema.Limits{})
		root := user.As(schema.Root)
		_, err := user.Upload(ctx, name, strings.NewReader("refused"))
		expectRefusal(t, err, schema.CodeForbidden)
		must(root.Upload(ctx, name, strings.NewReader("kept")))
		if res := must(root.Run(ctx, schema.Request{Command: []string{"chmod", "700", folder}})); res.Status != schema.StatusOK {
			t.Fatalf("chmod gave %+v", res)
		}

		_, err = user.List(ctx, folder)
		expectRefusal(t, err, schema.CodeForbidden)
		expectRefusal(t, user.Download(ctx, name, io.Discard), schema.CodeForbidden)
		expectRefusal(t, user.Remove(ctx, name), schema.CodeForbidden)
		expectRefusal(t, user.As("root&x").Remove(ctx, name), schema.CodeInvalidRequest)

		var content strings.Builder
		if err := root.Download(ctx, name, &content); err != nil || content.String() != "kept" || len(must(root.List(ctx, folder))) != 1 {
			t.Errorf("root read %q, %v", content.String(), err)
		}
		expectRefusal(t, must(root, root.Remove(ctx, folder)).Download(ctx, name, io.Discard), schema.CodeNotFound)
	})
}
