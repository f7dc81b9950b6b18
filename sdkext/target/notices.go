package target

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/guard"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
)

const (
	// noticeMemory is how long a notice waits for its group's first evaluation.
	noticeMemory = 15 * time.Minute
	// mostNotices bounds what a queue full of other people's machines can cost.
	mostNotices = 20_000
	// receiveTimeout is well above the longest wait of a queue's own.
	receiveTimeout = time.Minute
	receiveRetry   = 5 * time.Second
)

// noticeBoard keeps what the cloud has announced, for any group to look through.
type noticeBoard struct {
	// wanted has an entry once a group has asked for notices.
	wanted chan struct{}

	mu      sync.Mutex
	until   time.Time
	notices []inventory.Notice
}

// wantedUntil is for a group that may write. Reading takes a message off its
// queue, so a dry run, or an agent that waits for a lease, must not.
func (b *noticeBoard) wantedUntil(until time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.until = inventory.Latest(b.until, until)
	select {
	case b.wanted <- struct{}{}:
	default:
	}
}

func (b *noticeBoard) isWanted() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return time.Now().Before(b.until)
}

func (b *noticeBoard) add(notices []provider.Notice) {
	b.mu.Lock()
	defer b.mu.Unlock()
	// Readers keep the slice that they were given.
	b.notices = slices.Clip(b.notices)
	for _, n := range notices {
		b.notices = append(b.notices, inventory.Notice{Machine: n.MachineID, Kind: n.Kind, At: time.Now()})
	}
	b.notices = b.notices[max(0, len(b.notices)-mostNotices):]
}

func (b *noticeBoard) recent() []inventory.Notice {
	b.mu.Lock()
	defer b.mu.Unlock()
	for len(b.notices) > 0 && time.Since(b.notices[0].At) > noticeMemory {
		b.notices = b.notices[1:]
	}
	return b.notices
}

// receiveNotices runs for as long as the plugin does.
func (p *Plugin) receiveNotices() {
	for p.ctx.Err() == nil {
		var again <-chan time.Time
		if p.notices.isWanted() {
			switch err := p.receive(); {
			case err == nil:
				continue
			case !errors.Is(err, errors.ErrUnsupported):
				again = time.After(receiveRetry)
			}
		}
		wanted := p.notices.wanted
		if again != nil {
			wanted = nil
		}
		select {
		case <-p.ctx.Done():
		case <-wanted:
		case <-again:
		}
	}
}

func (p *Plugin) receive() error {
	const subject = "notices"
	p.mu.Lock()
	notifier, ok := p.backend.cloud.(provider.Notifier)
	p.mu.Unlock()
	if !ok {
		return errors.ErrUnsupported
	}
	ctx, cancel := context.WithTimeout(p.ctx, receiveTimeout)
	defer cancel()
	var notices []provider.Notice
	err := guard.Call(func() (err error) {
		notices, err = notifier.Notices(ctx)
		return err
	})
	if errors.Is(err, errors.ErrUnsupported) || p.ctx.Err() != nil {
		p.metrics.ForgetNoticesReadable()
		return err
	}

	if p.metrics.NoticesReadable(err == nil); err == nil && p.logged.Ends(subject) {
		p.log.Info("the interruption queue can be read again")
	} else if err != nil && p.logged.Begins(subject, "unreadable") {
		p.log.Warn("cannot read the interruption queue; scaling goes on without its notices", "error", p.clean(err).Error())
	}
	if len(notices) > 0 {
		p.announce(notices)
	}
	return err
}

func (p *Plugin) announce(notices []provider.Notice) {
	for _, n := range notices {
		p.metrics.Noticed(string(n.Kind))
	}
	p.notices.add(notices)
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, l := range p.loops {
		if !l.key.dryRun {
			l.wake()
		}
	}
}
