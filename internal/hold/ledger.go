package hold

import (
	"context"
	"fmt"

	"github.com/tminus-mq/tminus/delay"
)

// ledgerPage is how many entries of an export one stored value covers, at a bit each.
const ledgerPage = 1 << 15

// ledger remembers for good which entries of which exports have been imported.
type ledger struct {
	meta  delay.Meta
	pages map[string][]byte // by key
}

// mark reports whether the entry was imported before. The mark lasts once it is saved.
func (l *ledger) mark(ctx context.Context, export string, number int64) (before bool, err error) {
	key, at, bit := fmt.Sprintf("import/%s/%d", export, number/ledgerPage), int(number%ledgerPage/8), byte(1)<<(number%8)
	page, ok := l.pages[key]
	if !ok {
		if page, err = l.meta.Load(ctx, key); err != nil {
			return false, err
		}
	}
	if l.pages == nil {
		l.pages = map[string][]byte{}
	}
	page = append(page, make([]byte, max(at+1-len(page), 0))...)
	before = page[at]&bit != 0
	page[at] |= bit
	l.pages[key] = page
	return before, nil
}

func (l *ledger) save(ctx context.Context) error {
	for key, page := range l.pages {
		if err := delay.Update(ctx, l.meta, key, func(old []byte) ([]byte, error) {
			merged := make([]byte, max(len(old), len(page)))
			copy(merged, old)
			for i, bits := range page {
				merged[i] |= bits
			}
			return merged, nil
		}); err != nil {
			return fmt.Errorf("record what was imported: %w", err)
		}
	}
	return nil
}
