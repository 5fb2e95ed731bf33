package bridge

import (
	"context"
	"fmt"
	"strings"

	"github.com/tminus-mq/tminus/internal/adminapi"
)

// followNames looks at the named timers of an import that has left some entries out. An import never
// replaces a timer. But if the target has only what the bridge gave it earlier, the source's newer timer must win.
// It returns how many stay left out.
func (g *giver) followNames(ctx context.Context, entries []adminapi.Entry) (superseded int64, err error) {
	for _, e := range entries {
		if e.Timer == "" {
			continue
		}
		held, err := g.heldTimer(ctx, e.Topic, e.Timer)
		_, interrupted := g.ledger.first[replacingPrint(e.ID)]
		switch {
		case err != nil, held != nil && strings.EqualFold(held.ID, e.ID):
		case held != nil && g.hasGiven(held), held == nil && interrupted:
			err = g.replace(ctx, held, e)
		default:
			superseded++
		}
		if err != nil {
			return 0, err
		}
	}
	return superseded, nil
}

// heldTimer returns the target's timer of that name, or nil.
func (g *giver) heldTimer(ctx context.Context, topic, name string) (held *adminapi.Entry, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	err = g.admin.Export(ctx, adminapi.Filter{Topic: topic, Key: name}, func(line []byte) error {
		e, err := adminapi.ParseEntry(line)
		if e.Timer == name {
			held = &e
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("--to-admin: %w", err)
	}
	return held, nil
}

func (g *giver) hasGiven(e *adminapi.Entry) bool {
	_, given := g.ledger.find(heldWaiting(e, func(topic string) string { return topic }))
	return given
}

// replace cancels old, unless it is nil, and imports e. The ledger is told first. Otherwise, after a kill between
// the two steps, the cancel would pass for the application's.
func (g *giver) replace(ctx context.Context, old *adminapi.Entry, e adminapi.Entry) error {
	if err := g.ledger.write(taken{print: replacingPrint(e.ID)}); err != nil {
		return fmt.Errorf("cannot record what is taken over: %w", err)
	}
	if old != nil {
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		if _, err := g.admin.Edit(ctx, adminapi.Cancel, old.ID, adminapi.Edit{}); err != nil {
			return fmt.Errorf("--to-admin: replace timer %.80q: %w", e.Timer, err)
		}
	}
	_, err := g.importAll(ctx, []adminapi.Entry{e}, adminapi.ImportOptions{Again: true})
	return err
}
