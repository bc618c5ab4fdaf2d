package sandbox

import (
	"errors"
	"testing"
)

func TestAShortageCostsNoMemory(t *testing.T) {
	for words, lasting := range map[string]bool{
		"Can't dump file 5 of that type":            true,
		"Can't fork: Cannot allocate memory":        false,
		"open pages.img: too many open files":       false,
		"mmap failed: Out of memory (os error 12))": false,
	} {
		if _, unfit := errors.AsType[Unfit](Refusal(words)); unfit != lasting {
			t.Errorf("%q: unfit is %t", words, unfit)
		}
	}
}
