package remoting

import (
	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/internal/wire"
)

// kindOf returns how the proxy treats a request. One that is not for this port's role is only relayed.
func (r role) kindOf(code codec.Code) wire.Kind {
	kind := wire.Describe(code).Kind
	if kind.IsForNameServers() && r.names || !kind.IsForNameServers() && r.isBroker() {
		return kind
	}
	return wire.Other
}

// role is what a port stands for: the name servers, a broker, or both.
type role struct {
	names  bool
	broker brokerID
	port   *binding // nil on the name-server port
}

func (r role) isBroker() bool { return r.broker.Name != "" }
