package server

import "github.com/tminus-mq/tminus/internal/gateway"

// Gateway lets a test stand in for a front end.
func (s *Server) Gateway() *gateway.Gateway { return s.gateway }
