package snapshot

import (
	"context"
	"fmt"
	"io"
	"slices"
	"sync"
	"unicode/utf8"
)

type partWriter struct {
	w    *Writer
	name string
	// rows has only each row's Chunk, which Put fills in from the background.
	rows []*ref
	size int64
}

// Part implements Sink.
func (w *Writer) Part(name string) PartWriter { return w.part(name) }

func (w *Writer) part(name string) *partWriter {
	w.mu.Lock()
	defer w.mu.Unlock()
	if name == "" || !utf8.ValidString(name) {
		w.fail(fmt.Errorf("a part's name must be some UTF-8 text, and %q is not", name))
	}
	if slices.ContainsFunc(w.parts, func(p *partWriter) bool { return p.name == name }) {
		w.fail(fmt.Errorf("the snapshot has two parts named %q", name))
	}
	p := &partWriter{w: w, name: name}
	w.parts = append(w.parts, p)
	return p
}

func (p *partWriter) append(c Chunk) *ref {
	if c.Size < 0 || c.Size > maxPart-p.size {
		p.w.fail(fmt.Errorf("part %q cannot grow from %d bytes by %d", p.name, p.size, c.Size))
	}
	r := &ref{Chunk: c}
	p.rows, p.size = append(p.rows, r), p.size+c.Size
	return r
}

func (p *partWriter) Zeros(n int64) { p.append(Chunk{Size: n}) }

func (p *partWriter) Add(ctx context.Context, data []byte) (Chunk, error) {
	w := p.w
	if len(data) > MaxChunk {
		return Chunk{}, w.check(fmt.Errorf("a chunk of part %q has %d bytes, and the most is %d", p.name, len(data), MaxChunk))
	}
	c := chunkOf(data)
	if p.append(c); c.Hole() {
		return c, w.check(ctx.Err())
	}
	return c, w.spawn(ctx, data, func(data []byte) error {
		w.store.cache.keep(chunkKey(w.scope, c), data)
		return w.upload(c, data)
	})
}

func (p *partWriter) Reuse(ctx context.Context, c Chunk) (bool, error) {
	w := p.w
	if err := w.check(ctx.Err()); err != nil {
		return false, err
	}
	w.mu.Lock()
	_, have := w.refs[c]
	w.mu.Unlock()
	if !have && !c.Hole() {
		if c.Size < 1 || c.Size > MaxChunk {
			return false, nil
		}
		r, found, err := w.guard.find(ctx, c)
		if err == nil && found && w.claim(c) {
			err = w.admit(ctx, r)
		}
		if err != nil || !found {
			return false, w.check(err)
		}
		w.store.cache.touch(chunkKey(w.scope, c))
	}
	p.append(c)
	return true, nil
}

// Put implements Sink.
func (w *Writer) Put(ctx context.Context, name string, content io.Reader) error {
	p := w.part(name)
	// Without a draft, or with one that fails, the part is just not cached.
	file, _ := w.store.cache.draft(false)
	if file != nil {
		defer file.discard()
	}
	if err := w.check(p.cutUp(ctx, content, file)); err != nil {
		return err
	}
	if file != nil {
		file.offer(partKey(w.scope, joinHoles(p.rows)), p.size)
	}
	return nil
}

// cutUp returns once every chunk is hashed and in file, but perhaps not uploaded.
func (p *partWriter) cutUp(ctx context.Context, content io.Reader, file *draft) error {
	var hashing sync.WaitGroup
	defer hashing.Wait()
	buffer := borrow(cut)
	defer buffers.Put(buffer)
	for end := false; !end; {
		n, err := fill(content, *buffer)
		if end = err == io.EOF; err != nil && !end { //nolint:errorlint // A wrapped EOF is a failure.
			return fmt.Errorf("read part %q: %w", p.name, err)
		}
		data, offset := (*buffer)[:n], p.size
		row := p.append(Chunk{Size: int64(n)})
		if err := p.w.check(ctx.Err()); err != nil {
			return err
		}
		if allZeros(data) {
			continue
		}
		hashing.Add(1)
		err = p.w.spawn(ctx, data, func(data []byte) error {
			if row.Chunk = chunkOf(data); file != nil {
				_ = file.writeAt(data, offset)
			}
			hashing.Done()
			return p.w.upload(row.Chunk, data)
		})
		if err != nil {
			hashing.Done()
			return err
		}
	}
	return nil
}

// fill is io.ReadFull, but tells the end of r from r's own io.ErrUnexpectedEOF.
func fill(r io.Reader, buffer []byte) (n int, err error) {
	for n < len(buffer) && err == nil {
		var more int
		more, err = r.Read(buffer[n:])
		n += more
	}
	return n, err
}
