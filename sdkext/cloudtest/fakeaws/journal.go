package fakeaws

import (
	"slices"
	"sort"
	"time"
)

// awsJournal is a log in order of time that forgets its oldest entries.
type awsJournal[T any] struct {
	entries []awsJournalEntry[T]
	// forgotten keeps page tokens valid as entries leave the front.
	forgotten int
}

type awsJournalEntry[T any] struct {
	at    time.Time
	value T
}

func (j *awsJournal[T]) add(at time.Time, value T) {
	j.entries = slices.Insert(j.entries, j.firstSince(at.Add(1)), awsJournalEntry[T]{at, value})
}

func (j *awsJournal[T]) firstSince(t time.Time) int {
	return sort.Search(len(j.entries), func(i int) bool { return !j.entries[i].at.Before(t) })
}

func (j *awsJournal[T]) forgetBefore(t time.Time) {
	n := j.firstSince(t)
	j.entries, j.forgotten = j.entries[n:], j.forgotten+n
}
