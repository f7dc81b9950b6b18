package ledger

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"
)

const (
	// CommandLifetime is how long a command waits for a target. What was meant for
	// an incident should not happen the next day.
	CommandLifetime = time.Hour
	// maxCommands is how many may wait at once.
	maxCommands = 20
	// answerTime is how long an answer is kept for its sender to read.
	answerTime = 10 * time.Minute
)

// Controls are what operators have told a group. Any of them may write the record.
type Controls struct {
	Header
	Group  string  `json:"group"`
	Pauses []Pause `json:"pauses,omitempty"`
	// Commands are the latest, oldest first, whether or not they have been answered.
	Commands []Command `json:"commands,omitempty"`
}

// Pause stops a group, or the growth of one pool.
type Pause struct {
	// Pool is empty for the whole group.
	Pool   string    `json:"pool,omitempty"`
	By     string    `json:"by"`
	Reason string    `json:"reason,omitempty"`
	Since  time.Time `json:"since"`
	// Until is zero if only a command ends it.
	Until time.Time `json:"until,omitzero"`
}

// Over reports whether the pause has ended by itself.
func (p Pause) Over(now time.Time) bool { return !p.Until.IsZero() && !now.Before(p.Until) }

// Verb is what a command asks for.
type Verb string

// The verbs.
const (
	VerbPause   Verb = "pause"
	VerbResume  Verb = "resume"
	VerbRetry   Verb = "retry"
	VerbReplace Verb = "replace"
)

// Command is one thing that an operator has asked for.
type Command struct {
	ID   string    `json:"id"`
	Verb Verb      `json:"verb"`
	At   time.Time `json:"at"`
	By   string    `json:"by"`
	// Pool is for a pause and a resume, and Reason and For only for a pause.
	Pool   string        `json:"pool,omitempty"`
	Reason string        `json:"reason,omitempty"`
	For    time.Duration `json:"for_ns,omitempty"`
	// Nodes are what a replace names.
	Nodes []string `json:"nodes,omitempty"`
}

// Lapsed reports whether it is too late to carry the command out.
func (c Command) Lapsed(now time.Time) bool { return now.Sub(c.At) > CommandLifetime }

// Answer is a target's word on a command, which it gives in its group's record.
type Answer struct {
	ID      string `json:"id"`
	Text    string `json:"text"`
	Refused bool   `json:"refused,omitempty"`
}

// AnswerTo gives the target's answer to the command with the ID, or nil.
func (g *Group) AnswerTo(id string) *Answer {
	if i := slices.IndexFunc(g.Answers, func(a Answer) bool { return a.ID == id }); i >= 0 {
		return &g.Answers[i]
	}
	return nil
}

// Paused reports whether the whole group is.
func (g *Group) Paused() bool {
	return slices.ContainsFunc(g.Pauses, func(p Pause) bool { return p.Pool == "" })
}

func (c *Controls) shed() bool {
	if len(c.Commands) < 2 {
		return false
	}
	c.Commands = c.Commands[1:]
	return true
}

func (c *Controls) moveTimes(by time.Duration) {
	c.Header.moveTimes(by)
	movePauses(by, c.Pauses)
	for i := range c.Commands {
		move(by, &c.Commands[i].At)
	}
}

func movePauses(by time.Duration, pauses []Pause) {
	for i := range pauses {
		move(by, &pauses[i].Since, &pauses[i].Until)
	}
}

// ReadControls gives a group's record as ReadGroup does.
func (l *Ledger) ReadControls(ctx context.Context, group string) (*Controls, error) {
	return read[Controls](ctx, l, controlsKey(group))
}

// Send stores a command for the group whose record is given, and gives its ID.
// It is for a person, so it waits for a slow store and reports every failure.
func (l *Ledger) Send(ctx context.Context, g *Group, command Command) (id string, err error) {
	command.ID, command.At = rand.Text(), time.Now()
	for range maxConflicts {
		if err = l.send(ctx, g, command); !errors.Is(err, errConflict) {
			break
		}
	}
	return command.ID, err
}

func (l *Ledger) send(ctx context.Context, g *Group, command Command) error {
	key := controlsKey(g.Name)
	found, err := l.store.get(ctx, key)
	if err != nil {
		return err
	}
	c := new(Controls)
	if !l.decode(key, found.data, c) {
		if c.Format > format {
			return errors.New("the group's controls were written by a newer release")
		}
		// A target keeps its pauses when the record is lost, and so must a retry.
		c = &Controls{Group: g.Name, Pauses: slices.Clone(g.Pauses)}
	}
	if err := c.add(command, g); err != nil {
		return err
	}
	c.Header = Header{Format: format, Written: command.At, Expires: command.At}
	data, err := encode(c)
	if err != nil {
		return err
	}
	return l.store.swap(ctx, key, found, data)
}

func (c *Controls) add(command Command, g *Group) error {
	now := command.At
	c.Commands = slices.DeleteFunc(c.Commands, func(old Command) bool {
		return old.Lapsed(now) || g.AnswerTo(old.ID) != nil && (now.Sub(old.At) > answerTime || len(c.Commands) >= maxCommands)
	})
	// Nothing may stand in the way of a pause.
	if len(c.Commands) >= maxCommands && !command.Verb.ChangesPauses() {
		return fmt.Errorf("%d commands are waiting for the group's target already", len(c.Commands))
	}
	c.Commands = append(c.Commands, command)

	c.Pauses = slices.DeleteFunc(c.Pauses, func(p Pause) bool {
		return p.Over(now) || p.Pool == command.Pool && command.Verb.ChangesPauses()
	})
	if command.Verb == VerbPause {
		p := Pause{Pool: command.Pool, By: command.By, Reason: command.Reason, Since: now}
		if command.For > 0 {
			p.Until = now.Add(command.For)
		}
		c.Pauses = append(c.Pauses, p)
	}
	return nil
}

// ChangesPauses reports whether the command takes effect by being stored.
func (v Verb) ChangesPauses() bool { return v == VerbPause || v == VerbResume }
