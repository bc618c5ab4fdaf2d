package guest

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"

	"github.com/sandfleet/sandfleet/schema"
)

// These make a Client a session.Files.

// Write stores a file.
func (c *Client) Write(ctx context.Context, path string, content io.Reader) (info schema.FileInfo, err error) {
	x, err := c.begin(ctx, call{Op: opWrite, Path: path})
	if err != nil {
		return info, err
	}
	defer x.end()
	// The runner may refuse early, as when the disk is full. That ends the upload.
	answer := make(chan error, 1)
	var stored schema.FileInfo
	go func() {
		answer <- x.expect(kindReply, &stored)
		_ = x.Close()
	}()
	source := &watchedReader{Reader: content}
	if writeBlob(x, source); source.err != nil { //nolint:errcheck // the answer says why a write failed
		return info, source.err
	}
	err = <-answer
	return stored, err
}

// watchedReader tells a failure of the source from one of the destination.
type watchedReader struct {
	io.Reader
	err error
}

func (w *watchedReader) Read(into []byte) (int, error) {
	n, err := w.Reader.Read(into)
	if err != io.EOF {
		w.err = err
	}
	return n, err
}

// Read copies out part of a file.
func (c *Client) Read(ctx context.Context, path string, offset, length int64, w io.Writer) error {
	x, err := c.begin(ctx, call{Op: opRead, Path: path, Offset: offset, Length: length})
	if err != nil {
		return err
	}
	defer x.end()
	_, err = io.Copy(w, &blobReader{r: x})
	if err != nil {
		return cmp.Or(ctx.Err(), err)
	}
	return nil
}

// Stat describes a file.
func (c *Client) Stat(ctx context.Context, path string) (info schema.FileInfo, err error) {
	err = c.do(ctx, call{Op: opStat, Path: path}, &info)
	return info, err
}

// List describes a folder's entries.
func (c *Client) List(ctx context.Context, path string) (entries []schema.FileInfo, err error) {
	err = c.do(ctx, call{Op: opList, Path: path}, &entries)
	return entries, err
}

// Mkdir makes a folder.
func (c *Client) Mkdir(ctx context.Context, path string) error {
	return c.do(ctx, call{Op: opMkdir, Path: path}, nil)
}

// Rename moves a file or folder.
func (c *Client) Rename(ctx context.Context, from, to string) error {
	return c.do(ctx, call{Op: opRename, Path: from, To: to}, nil)
}

// Remove deletes a file or folder.
func (c *Client) Remove(ctx context.Context, path string) error {
	return c.do(ctx, call{Op: opRemove, Path: path}, nil)
}

// Collect passes on each regular file under Home that matches a glob, until
// their contents add up to room bytes. It only names the rest, to left.
func (c *Client) Collect(ctx context.Context, globs []string, room int64, found func(schema.File), left func(path string)) error {
	x, err := c.begin(ctx, call{Op: opCollect, Globs: globs, Length: room})
	if err != nil {
		return err
	}
	defer x.end()
	for {
		k, payload, err := x.next()
		if err != nil || k == kindReply {
			return err
		}
		var file match
		if k != kindFile || json.Unmarshal(payload, &file) != nil {
			return unexpected(k, payload)
		}
		if !file.Fits {
			left(file.Path)
			continue
		}
		content, err := io.ReadAll(io.LimitReader(&blobReader{r: x}, room+1))
		if err != nil {
			return err
		}
		if room -= int64(len(content)); room < 0 {
			return errors.New("the guest sent more files than were asked for")
		}
		found(schema.File{Path: file.Path, Bytes: content})
	}
}
