//go:build !linux

package rootfs

import (
	"context"
	"errors"
	"io"
)

var errNoOverlay = errors.New("only Linux has overlayfs")

// Mount fails, since it takes Linux.
func (Overlay) Mount(func(root string) error) error { return errNoOverlay }

// Pack fails, since it takes Linux.
func (Overlay) Pack(context.Context, io.Writer) error { return errNoOverlay }

// CanStack returns why no layer can be made here.
func CanStack(string) error { return errNoOverlay }
