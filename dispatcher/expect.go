package dispatcher

import "context"

func (t tenant) Expect(ctx context.Context, bytes int64) error { return nil }
