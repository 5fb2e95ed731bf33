package redisstore

import (
	"context"
	"crypto/sha1"
	_ "embed" // the scripts
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tminus-mq/tminus/delay"
)

const (
	// callTimeout lets a refusal reach a producer, which waits three seconds.
	callTimeout = 2 * time.Second
	waitTimeout = time.Second
	// redirectPause gives the Cluster client time to reread its map of slots.
	redirectPause = 50 * time.Millisecond
)

var (
	//go:embed lua/prelude.lua
	prelude string
	//go:embed lua/damage.lua
	damage string
	//go:embed lua/mend_places.lua
	mendPlacesLua string
	//go:embed lua/mend_lanes.lua
	mendLanesLua string
	//go:embed lua/add.lua
	addLua string
	//go:embed lua/claim.lua
	claimLua string
	//go:embed lua/settle.lua
	settleLua string
	//go:embed lua/resolve.lua
	resolveLua string
	//go:embed lua/edit.lua
	editLua string
	//go:embed lua/read.lua
	readLua string
	//go:embed lua/lead.lua
	leadLua string
	//go:embed lua/stand.lua
	standLua string
	//go:embed lua/swap.lua
	swapLua string
)

// Redis refuses a script with one of these first lines before it starts, and never
// halfway: on a replica, after a disk error, and for the first kind when it is full.
// Only adding stops then, since releasing and cancelling are what make room.
const (
	needsRoom = "#!lua\n"
	evenFull  = "#!lua flags=allow-oom\n"
)

var (
	addScript     = newScript(needsRoom+prelude+addLua, true)
	claimScript   = newScript(evenFull+prelude+damage+claimLua, true)
	settleScript  = newScript(evenFull+prelude+settleLua, true)
	resolveScript = newScript(evenFull+prelude+resolveLua, true)
	editScript    = newScript(evenFull+prelude+editLua, true)
	leadScript    = newScript(evenFull+prelude+leadLua, true)
	swapScript    = newScript(evenFull+swapLua, true)
	readScript    = newScript(evenFull+prelude+readLua, false)
	standScript   = newScript(evenFull+prelude+standLua, false)

	// A repair that a fail-over loses is made again.
	mendPlacesScript = newScript(evenFull+prelude+damage+mendPlacesLua, false)
	mendLanesScript  = newScript(evenFull+prelude+mendLanesLua, false)
)

// script returns a list of strings.
type script struct {
	source, hash string
	replicated   bool // its effects must survive a fail-over
}

func newScript(source string, replicated bool) *script {
	sum := sha1.Sum([]byte(source)) // as Redis names scripts
	return &script{source: source, hash: hex.EncodeToString(sum[:]), replicated: replicated}
}

// onMaster calls f with the node that holds key. It calls again only when the node
// has certainly done nothing: after a lost reply, a repeated Add could bring back a
// message that was delivered or cancelled in between.
func (db *DB) onMaster(ctx context.Context, key string, f func(context.Context, *redis.Client) error) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	for {
		node, err := db.client.master(ctx, key)
		if err == nil {
			err = f(ctx, node)
		}
		if err == nil {
			return nil
		}
		if known, ok := outcomes[codeOf(err)]; ok {
			return known
		}
		if db.client.cluster != nil {
			db.client.cluster.ReloadState(ctx)
		}
		code := codeOf(err)
		if moving := code == "MOVED" || code == "ASK" || code == "TRYAGAIN"; !moving || !db.pause(ctx, redirectPause) {
			return fmt.Errorf("redis: %w", err)
		}
	}
}

// outcomes are the error replies that come from a master in working order.
var outcomes = map[string]error{
	"NOTLEADER": delay.ErrNotLeader,
	"NOTFOUND":  delay.ErrNotFound,
	"TOOLATE":   delay.ErrTooLate,
	"CHANGED":   delay.ErrChanged,
	"DAMAGED":   errDamagedEntry,
	"OOM": fmt.Errorf("%w: Redis has reached maxmemory; raise it, or wait for held messages to leave",
		delay.ErrFull),
}

// codeOf returns the first word of an error reply, or "" for any other error.
func codeOf(err error) string {
	reply, ok := errors.AsType[redis.Error](err)
	if !ok {
		return ""
	}
	code, _, _ := strings.Cut(reply.Error(), " ")
	return code
}

func (db *DB) run(ctx context.Context, s *script, keys []string, args ...any) (reply []string, err error) {
	err = db.onMaster(ctx, keys[0], func(ctx context.Context, node *redis.Client) error {
		reply, err = db.eval(ctx, node, s,
			func(p redis.Pipeliner) *redis.Cmd { return p.EvalSha(ctx, s.hash, keys, args...) })
		if codeOf(err) == "NOSCRIPT" { // a restarted or promoted node has none
			reply, err = db.eval(ctx, node, s,
				func(p redis.Pipeliner) *redis.Cmd { return p.Eval(ctx, s.source, keys, args...) })
		}
		return err
	})
	return reply, err
}

// eval sends a script and its WAIT down one connection: WAIT covers no other's writes.
func (db *DB) eval(
	ctx context.Context, node *redis.Client, s *script, call func(redis.Pipeliner) *redis.Cmd,
) ([]string, error) {
	pipe := node.Pipeline()
	result := call(pipe)
	var copies *redis.Cmd
	if s.replicated && db.opts.Wait > 0 {
		copies = pipe.Do(ctx, "WAIT", db.opts.Wait, waitTimeout.Milliseconds())
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return nil, err
	}
	if copies != nil {
		if n, err := copies.Int(); err != nil {
			return nil, err
		} else if n < db.opts.Wait {
			return nil, fmt.Errorf(
				"%d of the %d required Redis replicas confirmed a write within %s; bring them back, or require fewer",
				n, db.opts.Wait, waitTimeout)
		}
	}
	return result.StringSlice()
}
