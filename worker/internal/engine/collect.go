package engine

import (
	"context"
	"errors"

	"github.com/sandfleet/sandfleet/schema"
)

// collect returns the files that the request asks for, as far as the result has room.
func (x execution) collect(ctx context.Context) (files []schema.File, err error) {
	leave := func(path string) { x.budget.omit(x.part + "files/" + path) }
	take := func(file schema.File) {
		if x.budget.spend(encodedSize(file.Path) + base64Size(len(file.Bytes)) + fieldOverhead) {
			files = append(files, file)
		} else {
			leave(file.Path)
		}
	}
	inside := x.box.agent.Files(x.request.User)
	if len(x.request.Collect) > 0 {
		if err := inside.Collect(ctx, x.request.Collect, x.budget.room/4*3, take, leave); err != nil {
			return files, err
		}
	}
	for _, path := range x.request.Fetch {
		content := newBoundedBuffer(ctx, x.budget.room/4*3)
		var data []byte
		err := inside.Read(ctx, path, 0, content.most+1, content)
		if err == nil {
			data, err = content.bytes(ctx)
		}
		content.close()
		switch refusal, refused := errors.AsType[*schema.Error](err); {
		case err == nil:
			take(schema.File{Path: path, Bytes: data})
		case content.over || refused && refusal.Code != schema.CodeNotFound:
			leave(path)
		case !refused:
			return files, err
		}
	}
	return files, nil
}
