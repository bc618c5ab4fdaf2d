package proc

import "testing"

// A program picks its own name, and must not be able to pose as another's child with it.
func FuzzParseTask(f *testing.F) {
	f.Add("x) Z 1 1 1 (")
	f.Fuzz(func(t *testing.T, name string) {
		task, ok := parseTask(9, "9 ("+name+") S 3 4 5 0 -1 0 0 0 0 0 1 2 3 4 20 0 1 0 7\n")
		if want := (Task{PID: 9, Parent: 3, Group: 4, Session: 5, CPU: 10 * tick}); !ok || task != want {
			t.Errorf("got %+v", task)
		}
	})
}
