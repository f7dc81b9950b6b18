// Package guard turns panics into errors. The agent never relaunches a plugin,
// so one odd reply must not end the process.
package guard

import (
	"fmt"
	"runtime/debug"

	"golang.org/x/sync/errgroup"
)

// Call runs f.
func Call(f func() error) (err error) {
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("internal error: %v\n%s", r, debug.Stack())
		}
	}()
	return f()
}

// Each runs f on the items, up to limit at a time, and gives the error of each.
func Each[T any](items []T, limit int, f func(T) error) []error {
	errs := make([]error, len(items))
	if len(items) == 1 {
		// A new goroutine would have to grow its stack through the SDK again.
		errs[0] = Call(func() error { return f(items[0]) })
		return errs
	}
	var workers errgroup.Group
	workers.SetLimit(limit)
	for i, item := range items {
		workers.Go(func() error {
			errs[i] = Call(func() error { return f(item) })
			return nil
		})
	}
	_ = workers.Wait() // The workers report through errs.
	return errs
}
