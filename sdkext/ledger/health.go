package ledger

import (
	"context"
	"errors"
	"io/fs"
	"net/http"
	"sync"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/nomadapi"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/once"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/redact"
)

const (
	// callTimeout and pause keep a hanging store from using up every
	// evaluation's deadline.
	callTimeout = 2 * time.Second
	pause       = 10 * time.Second
	// wellAfter keeps a store that fails only some calls, such as a read-only
	// directory, from being reported anew after each call that works.
	wellAfter = time.Minute

	// StartupGrace is how long a target that has just started waits for a ledger
	// that fails, before it goes on without. It covers a second try after a hang.
	StartupGrace = callTimeout + pause + 3*time.Second
)

// Lasting reports whether a failure will go on until someone fixes it, so that
// there is no point in waiting.
func Lasting(err error) bool {
	return nomadapi.StatusCode(err) == http.StatusForbidden || errors.Is(err, errNoDirectory) || errors.Is(err, fs.ErrPermission) ||
		errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.EROFS)
}

// health warns once of each fault, however often it is met.
type health struct {
	log    hclog.Logger
	faults once.Conditions
	// secrets has the Nomad token, which a proxy's error page may quote.
	secrets redact.Secrets

	mu       sync.Mutex
	failedAt time.Time
	// pausedUntil is set by a timeout.
	pausedUntil time.Time
}

func (h *health) try(ctx context.Context, call func(context.Context) error) error {
	h.mu.Lock()
	paused := time.Now().Before(h.pausedUntil)
	h.mu.Unlock()
	if paused {
		return context.DeadlineExceeded
	}

	limited, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	err := call(limited)
	if ctx.Err() != nil {
		return err
	}
	if err != nil && limited.Err() != nil {
		h.mu.Lock()
		h.pausedUntil = time.Now().Add(pause)
		h.mu.Unlock()
	}
	h.note(err)
	return err
}

// note takes the outcome of a call to the store.
func (h *health) note(err error) {
	const subject = "store"
	h.mu.Lock()
	defer h.mu.Unlock()
	if err != nil {
		h.failedAt = time.Now()
		if h.faults.Begins(subject, "") {
			h.log.Warn("cannot use the ledger; scaling goes on from memory", "error", h.secrets.Message(err.Error()))
		}
	} else if time.Since(h.failedAt) >= wellAfter && h.faults.Ends(subject) {
		h.log.Info("the ledger works again")
	}
}

// judge notes whether a record could be understood, or encoded. That is no
// fault of the store's, so other records' success does not end it.
func (h *health) judge(warning, key string, err error) {
	if err == nil {
		h.faults.Ends(warning + key)
	} else if h.faults.Begins(warning+key, "") {
		h.log.Warn(warning, "record", key, "error", err.Error())
	}
}
