package remoting

import (
	"context"
	"errors"
	"net"
	"slices"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/remoting"
)

const (
	// interestLasts is how long after its last request a session goes on redialling.
	interestLasts = 30 * time.Second
	// heartbeatLasts is below the 120 s after which a broker drops a silent member,
	// so that a replay never revives a client that has hung.
	heartbeatLasts = 90 * time.Second
	// replayWait bounds the wait for the answer to a replayed heartbeat.
	replayWait = time.Second
	// linger is how long what a departed client sent may take to reach the broker.
	linger = 5 * time.Second
)

type linkState uint8

const (
	idle       linkState = iota // no connection, and no reason to think that one would fail
	connecting                  // requests wait in the backlog
	up
	down // the last dial failed; requests get the outage's answers
)

// link is a session's upstream connection. It comes and goes while the client's
// stays: clients are slow to notice a closed socket, and their delayed sends, which
// need no broker, share it.
type link struct {
	*session
	state   linkState
	conn    *remoting.Conn
	addr    string
	dialing bool
	backlog []byte
	oneWays oneWays

	wanted    time.Time // when the client last had something to send
	connected time.Time
	orphaned  time.Time // when the link was first seen to have outlived the client

	heartbeat   codec.Frame // the client's last
	heartbeatAt time.Time
	replay      bool // the broker has lost the client's membership
	replaying   bool // and has not yet answered the heartbeat that restores it
	replayID    int32
}

// forward sends whole frames upstream, now or once there is a connection.
func (l *link) forward(run []byte) {
	if len(run) == 0 {
		return
	}
	l.wanted = l.now
	switch l.state {
	case up:
		l.write(run)
	case down:
		l.refuse(run)
	case idle, connecting:
		l.state = connecting
		l.backlog = append(l.backlog, run...)
		l.client.Charge(len(run))
		l.dial()
	}
}

func (l *link) target() string {
	if l.role.isBroker() {
		return l.p.cfg.Cluster.Addr(l.role.broker.Name, l.role.broker.ID)
	}
	return l.p.cfg.Cluster.NameServer()
}

func (l *link) dial() {
	if l.dialing || l.conn != nil {
		return
	}
	addr := l.target()
	l.dialing = true
	l.addr = addr
	l.client.Connect(func(ctx context.Context) (net.Conn, error) {
		if addr == "" {
			return nil, errors.New("no name server has given its address")
		}
		return l.p.cfg.Cluster.Dial(ctx, addr)
	}, l, l.dialed)
}

func (l *link) dialed(conn *remoting.Conn, err error) {
	l.dialing = false
	if err != nil {
		l.state = down
		l.replay = true
		l.logOutage(err)
		l.refuse(l.takeBacklog())
		return
	}
	l.conn = conn
	l.connected = l.now
	if l.replay && l.hasHeartbeat() {
		// Pulls that overtook it would be told that the group has no subscription.
		h, _ := l.heartbeat.Head() // it was read once already
		l.state = connecting
		l.replaying = true
		l.replayID = h.Opaque
		conn.Write(l.heartbeat)
		return
	}
	l.open()
}

func (l *link) open() {
	l.state = up
	l.replay = false
	l.replaying = false
	l.write(l.takeBacklog())
	l.closeIfDone()
}

func (l *link) takeBacklog() []byte {
	backlog := l.backlog
	l.backlog = nil
	l.client.Charge(-len(backlog))
	return backlog
}

func (l *link) keepHeartbeat(f codec.Frame) {
	l.client.Charge(len(f) - len(l.heartbeat))
	l.heartbeat = slices.Clone(f)
	l.heartbeatAt = l.now
}

func (l *link) hasHeartbeat() bool {
	return l.heartbeat != nil && l.now.Sub(l.heartbeatAt) < heartbeatLasts
}

// maintain runs on the client's ticks.
func (l *link) maintain() {
	switch {
	case l.conn != nil && l.addr != l.target():
		// The client's port for the broker has not changed, so it will not move by itself.
		l.conn.Close(errors.New("its address has changed"))
	case l.replaying && l.now.Sub(l.connected) > replayWait:
		l.open()
	case l.replay && l.hasHeartbeat(), l.state == down && l.now.Sub(l.wanted) < interestLasts:
		l.dial()
	case l.state == down && !l.dialing:
		l.state = idle
	}
}

// closeIfDone lets a link outlive its client only until what the client sent has
// gone out: a program may well exit straight after a one-way send.
func (l *link) closeIfDone() {
	if !l.gone || l.conn == nil {
		return
	}
	if l.orphaned.IsZero() {
		l.orphaned = l.now
	}
	if l.state == up && l.working.Load() == 0 && l.conn.Unsent() == 0 || l.now.Sub(l.orphaned) > linger {
		l.conn.Close(nil)
	}
}

// OnFrames takes what the upstream sent.
func (l *link) OnFrames(conn *remoting.Conn, run []byte) {
	kept, err := filter(run, func(f codec.Frame, h codec.Head) codec.Frame {
		if l.replaying && h.IsReply() && h.Opaque == l.replayID {
			l.open()
			return nil
		}
		return l.rewrite(f, h)
	})
	l.client.Write(kept)
	if err != nil {
		conn.Close(err)
	}
}

func (l *link) OnTick(_ *remoting.Conn, now time.Time) {
	l.now = now
	if l.gone && l.replaying {
		l.open()
	}
	l.closeIfDone()
}

func (l *link) OnClose(conn *remoting.Conn, err error) {
	l.loseUnsent(conn)
	l.state = idle
	l.conn = nil
	l.replay = true
	l.replaying = false
	if err != nil && !l.gone && (len(l.waiting.requests) > 0 || l.hasHeartbeat()) {
		l.logOutage(err)
	}
	l.refuse(l.takeBacklog())
	l.waiting.drain(l.answerOutage)
}
