//go:build !unix

package ledger

// giveToOwner has nothing to do where new files inherit their directory's rights.
func (*fileStore) giveToOwner(string) error { return nil }
