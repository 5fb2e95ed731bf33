package main

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

var publicPackages = []string{
	"codec", "compat", "delay", "delay/pebblestore", "delay/redisstore", "delay/storetest", "remoting",
	"integration/conformance", "integration/tminustest",
}

// goNames returns a line for each exported name. The line changes if the name's use has to.
func goNames(t *testing.T) (lines []string) {
	for _, pkg := range publicPackages {
		files, _ := filepath.Glob(filepath.Join("../..", pkg, "*.go"))
		for _, path := range files {
			if strings.HasSuffix(path, "_test.go") {
				continue
			}
			file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
			if err != nil {
				t.Fatal(err)
			}
			ast.FileExports(file)
			for _, decl := range file.Decls {
				for _, name := range declaredNames(decl) {
					lines = append(lines, "go "+pkg+" "+name)
				}
			}
		}
	}
	return lines
}

func declaredNames(decl ast.Decl) (names []string) {
	switch decl := decl.(type) {
	case *ast.FuncDecl:
		if decl.Recv == nil {
			return []string{decl.Name.Name + signature(decl.Type)}
		}
		if receiver := typesOf(decl.Recv); ast.IsExported(strings.TrimPrefix(receiver, "*")) {
			return []string{fmt.Sprintf("(%s).%s%s", receiver, decl.Name.Name, signature(decl.Type))}
		}
	case *ast.GenDecl:
		for _, spec := range decl.Specs {
			switch spec := spec.(type) {
			case *ast.ValueSpec:
				for _, name := range spec.Names {
					names = append(names, decl.Tok.String()+" "+name.Name)
				}
			case *ast.TypeSpec:
				names = append(names, typeNames(spec)...)
			}
		}
	}
	return names
}

// typeNames gives each field a line, since a struct may gain more. An interface may not gain a method.
func typeNames(spec *ast.TypeSpec) []string {
	name := spec.Name.Name
	switch kind := spec.Type.(type) {
	case *ast.StructType:
		names := []string{"type " + name + " struct"}
		for _, field := range kind.Fields.List {
			if field.Names == nil {
				names = append(names, name+" embeds "+typeOf(field.Type))
			}
			for _, fieldName := range field.Names {
				names = append(names, name+"."+fieldName.Name+" "+typeOf(field.Type))
			}
		}
		return names
	case *ast.InterfaceType:
		var methods []string
		for _, method := range kind.Methods.List {
			methods = append(methods, fmt.Sprint(method.Names, " ", typeOf(method.Type)))
		}
		slices.Sort(methods)
		return []string{"type " + name + " interface{" + strings.Join(methods, "; ") + "}"}
	}
	return []string{"type " + name + " " + typeOf(spec.Type)}
}

func typeOf(e ast.Expr) string {
	if f, ok := e.(*ast.FuncType); ok {
		return "func" + signature(f)
	}
	return types.ExprString(e)
}

// signature leaves out the names of parameters, which callers do not depend on.
func signature(f *ast.FuncType) string {
	return "(" + typesOf(f.Params) + ") (" + typesOf(f.Results) + ")"
}

func typesOf(fields *ast.FieldList) string {
	if fields == nil {
		return ""
	}
	var all []string
	for _, field := range fields.List {
		all = append(all, slices.Repeat([]string{typeOf(field.Type)}, max(len(field.Names), 1))...)
	}
	return strings.Join(all, ", ")
}
