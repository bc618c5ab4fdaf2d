package agentclient

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"math"
	"path"
	"time"

	"github.com/sandfleet/sandfleet/internal/budget"
	"github.com/sandfleet/sandfleet/schema"
	pb "github.com/sandfleet/sandfleet/worker/internal/agentproto"
)

// Files is a session.Files with the rights of one user.
type Files struct {
	client *Client
	root   bool
	keep   bool
}

// Files returns the sandbox's files, as a user can reach them.
func (c *Client) Files(user schema.User) Files { return Files{client: c, root: user == schema.Root} }

// Kept returns the same files, of which each Reset puts back those that are written from now on.
func (f Files) Kept() Files {
	f.keep = true
	return f
}

func (f Files) begin(ctx context.Context, call *pb.FileCall) (*exchange, error) {
	call.Root, call.Keep = f.root, f.keep
	return f.client.begin(ctx, &pb.Call{Op: &pb.Call_File{File: call}})
}

func (f Files) do(ctx context.Context, call *pb.FileCall) error {
	_, err := only(f.begin(ctx, call))
	return err
}

// Write stores a file. One that it replaces keeps its mode.
func (f Files) Write(ctx context.Context, path string, content io.Reader) (schema.FileInfo, error) {
	return f.write(ctx, &pb.FileCall{Op: pb.FileCall_WRITE, Path: []byte(path)}, content)
}

// WriteMode is Write, with a mode for the file.
func (f Files) WriteMode(ctx context.Context, path string, mode fs.FileMode, content io.Reader) (schema.FileInfo, error) {
	return f.write(ctx, &pb.FileCall{Op: pb.FileCall_WRITE, Path: []byte(path), Mode: new(uint32(mode))}, content)
}

// WriteWith is Write, with options.
func (f Files) WriteWith(ctx context.Context, path string, with schema.FileOptions, content io.Reader) (schema.FileInfo, error) {
	if err := f.client.needs(interactive); err != nil && len(with.Metadata) > 0 {
		return schema.FileInfo{}, err
	}
	call := &pb.FileCall{Op: pb.FileCall_WRITE, Path: []byte(path), Metadata: with.Metadata}
	if mode, set := with.Perm(); set {
		call.Mode = new(uint32(mode))
	}
	return f.write(ctx, call, content)
}

func (f Files) write(ctx context.Context, call *pb.FileCall, content io.Reader) (schema.FileInfo, error) {
	x, err := f.begin(ctx, call)
	if err != nil {
		return schema.FileInfo{}, err
	}
	answer, err := x.upload(content)
	return describe(answer.GetFile()), err
}

// Unpack lays a tar over a folder.
func (c *Client) Unpack(ctx context.Context, where *pb.Unpack, tar io.Reader) error {
	x, err := c.begin(ctx, &pb.Call{Op: &pb.Call_Unpack{Unpack: where}})
	if err == nil {
		_, err = x.upload(tar)
	}
	return err
}

// upload sends a blob, and ends the exchange with its answer.
func (x *exchange) upload(content io.Reader) (*pb.Frame, error) {
	defer x.end()
	// The agent may refuse early, as when the disk is full. That ends the upload.
	answered := make(chan error, 1)
	var answer *pb.Frame
	go func() {
		var err error
		answer, err = x.next()
		answered <- err
		_ = x.Close()
	}()
	source := &watchedReader{Reader: content}
	if x.SendBlob(source); source.err != nil { //nolint:errcheck // the answer says why a write failed
		return nil, source.err
	}
	err := <-answered
	return answer, err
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
func (f Files) Read(ctx context.Context, path string, offset, length int64, w io.Writer) error {
	x, err := f.begin(ctx, &pb.FileCall{Op: pb.FileCall_READ, Path: []byte(path), Offset: offset, Length: length})
	if err != nil {
		return err
	}
	defer x.end()
	if _, err = io.Copy(w, x.ReadBlob()); errors.Is(err, pb.ErrCutShort) {
		return x.explain(err)
	}
	return err
}

// Stat describes a file.
func (f Files) Stat(ctx context.Context, path string) (schema.FileInfo, error) {
	answer, err := only(f.begin(ctx, &pb.FileCall{Op: pb.FileCall_STAT, Path: []byte(path)}))
	return describe(answer.GetFile()), err
}

// List describes a folder's entries.
func (f Files) List(ctx context.Context, path string) ([]schema.FileInfo, error) {
	x, err := f.begin(ctx, &pb.FileCall{Op: pb.FileCall_LIST, Path: []byte(path)})
	if err != nil {
		return nil, err
	}
	defer x.end()
	entries, room := []schema.FileInfo{}, schema.MaxBodyBytes
	err = x.each(pb.MostEntries, func(frame *pb.Frame) error {
		if room -= weight(frame); room < 0 {
			return schema.Errorf(schema.CodeTooLarge, "the listing of %q is too long; list it from a cell", path)
		}
		entries = append(entries, describe(frame.GetFile()))
		return nil
	})
	return entries, err
}

func describe(file *pb.FileInfo) (info schema.FileInfo) {
	if file == nil {
		return info
	}
	info = schema.FileInfo{
		Name: path.Base(string(file.Path)), Path: string(file.Path), Type: schema.FileType(file.Type),
		SizeBytes: file.Size, Mode: file.Mode, Target: string(file.Target), Owner: file.Owner, Group: file.Group,
	}
	if len(file.Metadata) > 0 {
		info.Metadata = new(schema.FileMetadata(file.Metadata))
	}
	// JSON has no form for other years.
	if modified := time.Unix(file.ModifiedSeconds, int64(file.ModifiedNanos)).UTC(); modified.Year() >= 0 && modified.Year() <= 9999 {
		info.ModifiedAt = modified
	}
	return info
}

// Mkdir makes a folder.
func (f Files) Mkdir(ctx context.Context, path string) error {
	return f.do(ctx, &pb.FileCall{Op: pb.FileCall_MKDIR, Path: []byte(path)})
}

// Rename moves a file or folder.
func (f Files) Rename(ctx context.Context, from, to string) error {
	return f.do(ctx, &pb.FileCall{Op: pb.FileCall_RENAME, Path: []byte(from), To: []byte(to)})
}

// Remove deletes a file or folder.
func (f Files) Remove(ctx context.Context, path string) error {
	return f.do(ctx, &pb.FileCall{Op: pb.FileCall_REMOVE, Path: []byte(path)})
}

// Collect passes on each regular file under the home folder that matches a glob,
// until their contents add up to room bytes. It only names the rest, to left.
func (f Files) Collect(ctx context.Context, globs []string, room int64, found func(schema.File), left func(path string)) error {
	x, err := f.begin(ctx, &pb.FileCall{Op: pb.FileCall_COLLECT, Globs: globs, Length: room})
	if err != nil {
		return err
	}
	defer x.end()
	return x.each(math.MaxInt32, func(frame *pb.Frame) error {
		file := frame.GetMatch()
		if file == nil {
			return frame.Unexpected()
		}
		if !file.Fits {
			left(string(file.Path))
			return nil
		}
		spool := budget.Of(ctx).Spool()
		defer spool.Close()
		if _, err := io.Copy(spool, io.LimitReader(x.ReadBlob(), room+1)); err != nil {
			return x.explain(err)
		}
		if room -= spool.Len(); room < 0 {
			return errors.New("the agent sent more files than were asked for")
		}
		content, err := spool.Bytes(ctx)
		if err != nil {
			return err
		}
		found(schema.File{Path: string(file.Path), Bytes: content})
		return nil
	})
}
