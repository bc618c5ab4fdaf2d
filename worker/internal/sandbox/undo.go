package sandbox

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
)

// Undo collects what reverses each step of making a sandbox. Its Run cleans up
// after a failed creation, and later serves as the sandbox's Destroy.
type Undo struct {
	// Fault, if set, is asked before each step and fails it by returning an error.
	Fault func(step string) error

	undo []func() error
	once sync.Once
	err  error
}

// Step runs do and, unless it fails, keeps undo, which may be nil. An error
// names the step.
func (u *Undo) Step(name string, do, undo func() error) error {
	var err error
	if u.Fault != nil {
		err = u.Fault(name)
	}
	if err == nil {
		err = do()
	}
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	if undo != nil {
		u.undo = append(u.undo, undo)
	}
	return nil
}

// Run reverses the steps, last first, and only once. A failure stops nothing.
func (u *Undo) Run() error {
	u.once.Do(func() {
		for _, undo := range slices.Backward(u.undo) {
			u.err = errors.Join(u.err, undo())
		}
	})
	return u.err
}

// Step is one step of making something, and what reverses it.
type Step struct {
	Name     string
	Do, Undo func() error
}

// Steps takes each in turn. At a failure, or once ctx has ended, it reverses all.
func (u *Undo) Steps(ctx context.Context, steps ...Step) error {
	for _, step := range steps {
		err := ctx.Err()
		if err == nil {
			err = u.Step(step.Name, step.Do, step.Undo)
		}
		if err != nil {
			return errors.Join(err, u.Run())
		}
	}
	return nil
}
