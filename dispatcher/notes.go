package dispatcher

import "context"

func (t tenant) PutNote(ctx context.Context, key string, value []byte) error {
	return t.d.refuse(ctx, t.d.space.admit(ctx, len(value), func() error { return t.d.queue.Notes.Put(ctx, t.Name(), key, value) }))
}

func (t tenant) Note(ctx context.Context, key string) ([]byte, error) {
	value, err := t.d.queue.Notes.Get(ctx, t.Name(), key)
	return value, t.d.refuse(ctx, err)
}
