package e2bapi

import (
	"context"
	"encoding/json"

	"github.com/sandfleet/sandfleet/dispatcher/internal/door"
)

func putNote(ctx context.Context, notes door.Notes, key string, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return notes.PutNote(ctx, ownPrefix+key, data)
}

// getNote returns the zero value if there is no such note.
func getNote[T any](ctx context.Context, notes door.Notes, key string) (value T, err error) {
	data, err := notes.Note(ctx, ownPrefix+key)
	if err == nil && data != nil {
		err = json.Unmarshal(data, &value)
	}
	return value, err
}
