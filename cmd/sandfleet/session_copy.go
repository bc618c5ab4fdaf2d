package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandfleet/sandfleet/cmd/sandfleet/internal/copycmd"
	"github.com/sandfleet/sandfleet/schema"
)

func sessionCopyCommand() *cobra.Command {
	var user schema.User
	twoPaths := func(cmd *cobra.Command, args []string) error {
		if len(args) != 2 || args[0] == "" || args[1] == "" {
			return fmt.Errorf("name what to copy and where to, as in `%s data.csv ID:`", cmd.CommandPath())
		}
		return nil
	}
	cmd := fleetCommand("cp SOURCE DESTINATION", "Copy a file or a folder into or out of a session", twoPaths, func(f fleetCall, args []string) (err error) {
		fromID, from := splitPlace(args[0])
		toID, to := splitPlace(args[1])
		switch {
		case (fromID == "") == (toID == ""):
			return errors.New("write one of the two as ID:PATH, and the other as a path here; put ./ before one that has a colon")
		case fromID != "":
			err = copycmd.Out(f.ctx, f.Session(fromID).As(user), from, to)
		default:
			err = copycmd.In(f.ctx, f.Session(toID).As(user), from, to)
		}
		if err != nil {
			return err
		}
		return f.ids(struct{}{})
	})
	cmd.Long = `Copy a file or a folder into or out of a session, with its modes and links. A path in a session
is ID:PATH, and starts at the home folder unless it is absolute. If DESTINATION is a
folder, or ends in a slash, the copy goes into it.`
	cmd.Aliases = []string{"copy"}
	cmd.Flags().StringVarP((*string)(&user), "user", "u", "", "user or root (default user)")
	return cmd
}

func splitPlace(text string) (session, path string) {
	if session, path, found := strings.Cut(text, ":"); found && session != "" && !strings.Contains(session, "/") {
		return session, path
	}
	return "", text
}
