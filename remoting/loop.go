package remoting

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"slices"
	"sync"

	"github.com/panjf2000/gnet/v2"
)

// loop is one event loop. Only code that runs on it touches conns and queue.
type loop struct {
	gnet.EventLoop
	engine *Engine
	conns  map[*Conn]struct{}
	queue  queue
}

// run queues f on the loop, and reports false if the loop has stopped.
func (l *loop) run(f func()) bool {
	l.engine.gate.RLock()
	defer l.engine.gate.RUnlock()
	return !l.engine.stopped && l.Execute(context.Background(), gnet.RunnableFunc(func(context.Context) error {
		f()
		return nil
	})) == nil
}

func (e *Engine) loopOf(gc gnet.Conn) *loop {
	e.mu.Lock()
	defer e.mu.Unlock()
	l := e.loops[gc.EventLoop()]
	if l == nil {
		l = &loop{EventLoop: gc.EventLoop(), engine: e, conns: map[*Conn]struct{}{}}
		l.queue.unsent = map[*Conn]struct{}{}
		e.loops[l.EventLoop] = l
	}
	return l
}

// eachConn runs f for every open connection, on its loop, and waits.
func (e *Engine) eachConn(f func(*Conn)) {
	e.mu.Lock()
	loops := slices.Collect(maps.Values(e.loops))
	e.mu.Unlock()

	var done sync.WaitGroup
	for _, l := range loops {
		done.Add(1)
		if !l.run(func() {
			defer done.Done()
			for c := range l.conns {
				f(c)
			}
		}) {
			done.Done()
		}
	}
	done.Wait()
}

// events passes gnet's callbacks to the [Conn] in each connection's context.
type events struct{ gnet.BuiltinEventEngine }

func (*events) OnOpen(gc gnet.Conn) ([]byte, gnet.Action) {
	c, ok := gc.Context().(*Conn)
	switch {
	case !ok:
	case c.loop == nil:
		c.open(gc)
	case c.closed: // while it was resuming
		gc.SetContext(nil)
		return nil, gnet.Close
	default:
		c.gc = gc
		c.rejoin()
	}
	return nil, gnet.None
}

func (*events) OnTraffic(gc gnet.Conn) gnet.Action {
	if c, ok := gc.Context().(*Conn); ok {
		data, _ := gc.Next(-1) // asking for everything cannot fail
		c.receive(data)
	}
	return gnet.None
}

func (*events) OnClose(gc gnet.Conn, err error) gnet.Action {
	if c, ok := gc.Context().(*Conn); ok {
		c.finish(err)
	}
	return gnet.None
}

// gnetLogger replaces gnet's logger, which writes to standard output. That
// logger is one for the process, so this one belongs to no engine.
type gnetLogger struct{}

func (gnetLogger) Debugf(string, ...any) {}
func (gnetLogger) Infof(string, ...any)  {}

func (gnetLogger) Warnf(format string, args ...any) {
	slog.Warn("event loop", "detail", fmt.Sprintf(format, args...))
}

func (gnetLogger) Errorf(format string, args ...any) {
	slog.Error("event loop", "detail", fmt.Sprintf(format, args...))
}

func (gnetLogger) Fatalf(format string, args ...any) {
	slog.Error("an event loop cannot go on", "detail", fmt.Sprintf(format, args...))
	os.Exit(1)
}
