package hold

import (
	"slices"
	"testing"

	"github.com/tminus-mq/tminus/delay"
)

func TestALaterAttemptKeepsWhatMayHaveBeenSent(t *testing.T) {
	stored := delay.Result{Status: delay.Delivered}
	refused := delay.Result{Status: delay.Refused}
	silent := delay.Result{Status: delay.Unavailable, MaybeSent: true}
	doubtful := func(r delay.Result) delay.Result {
		r.MaybeSent = true
		return r
	}
	for name, c := range map[string]struct{ earlier, later, want []delay.Result }{
		"nothing was sent": {
			earlier: []delay.Result{refused, refused},
			later:   []delay.Result{stored},
			want:    []delay.Result{stored},
		},
		"the later one goes further": {
			earlier: []delay.Result{silent},
			later:   []delay.Result{stored, refused},
			want:    []delay.Result{doubtful(stored), refused},
		},
		"a refused batch is not tried singly to its end": {
			earlier: []delay.Result{doubtful(refused), doubtful(refused)},
			later:   []delay.Result{stored},
			want:    []delay.Result{doubtful(stored), silent},
		},
		"the later one stops short": {
			earlier: []delay.Result{silent, silent, silent},
			later:   []delay.Result{refused},
			want:    []delay.Result{doubtful(refused), silent, silent},
		},
	} {
		if got := keepMaybeSent(c.earlier, c.later); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}
