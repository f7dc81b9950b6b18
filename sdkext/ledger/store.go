package ledger

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"regexp"
	"time"
)

// store keeps records under slash-separated keys, and replaces each atomically.
type store interface {
	fmt.Stringer
	// get gives no data and no error for a missing record.
	get(ctx context.Context, key string) (stored, error)
	// put is for a record that has one writer.
	put(ctx context.Context, key string, record []byte) error
	// swap is for a record that has several. It gives errConflict unless the
	// record is still as it was read.
	swap(ctx context.Context, key string, read stored, record []byte) error
	// list gives the records directly within a folder, by key.
	list(ctx context.Context, folder string) (map[string][]byte, error)
	remove(ctx context.Context, key string) error
	// heartbeat is how often a record that has not changed is written again.
	heartbeat() time.Duration
}

// stored is one version of a record.
type stored struct {
	// data is nil if there is no record.
	data []byte
	// index is Nomad's number for the version. Files are compared by content.
	index uint64
}

var errConflict = errors.New("the record was changed by someone else")

// All folders but the last hold status, which is advisory: it may be shortened
// to fit, and is pruned. What is under durable never is.
const (
	groupsFolder  = "groups"
	dryRunsFolder = "dry-runs"
	demandsFolder = "demand"
	membersFolder = "members"
	needsFolder   = "needs"
	historyFolder = "history"
	durableFolder = "durable"
)

func groupKey(group string) string { return groupsFolder + "/" + segment(group) }

func dryRunKey(group string) string { return dryRunsFolder + "/" + segment(group) }

func demandFolder(group string) string { return demandsFolder + "/" + segment(group) }

func demandKey(group, check string) string { return demandFolder(group) + "/" + segment(check) }

func membersKey(group string, dryRun bool) string {
	if dryRun {
		return membersFolder + "/" + segment(group) + "-dry-run"
	}
	return membersFolder + "/" + segment(group)
}

func needKey(subject string) string { return needsFolder + "/" + segment(subject) }

func historyKey(group string) string { return historyFolder + "/" + segment(group) }

func controlsKey(group string) string { return durableFolder + "/controls/" + segment(group) }

func leasesKey(driver string) string { return durableFolder + "/leases/" + segment(driver) }

var unsafeInKeys = regexp.MustCompile(`[^a-zA-Z0-9_-]+`)

// segment makes any name fit both a file name and a variable's path, which has
// 128 characters in all. The hash keeps apart names that then look alike.
func segment(name string) string {
	hash := sha256.Sum256([]byte(name))
	return fmt.Sprintf("%.32s-%x", unsafeInKeys.ReplaceAllString(name, "_"), hash[:5])
}
