package main

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"path"
	"path/filepath"
	"strconv"
	"strings"
)

const modulePrefix = "agent-sidecar/"

// A goPackage holds the declarations of one of this module's packages.
type goPackage struct {
	name      string
	imports   map[string]string // from name to import path
	types     map[string]ast.Expr
	constants []*ast.ValueSpec // those with a literal value, in order
	functions map[string]*ast.FuncDecl
}

func parsePackage(root, importPath string) (*goPackage, error) {
	dir, ours := strings.CutPrefix(importPath, modulePrefix)
	files, err := filepath.Glob(filepath.Join(root, dir, "*.go"))
	if err != nil || !ours || len(files) == 0 {
		return nil, fmt.Errorf("no TypeScript type is known for types of package %q", importPath)
	}
	pkg := &goPackage{
		name:      path.Base(importPath),
		imports:   map[string]string{},
		types:     map[string]ast.Expr{},
		functions: map[string]*ast.FuncDecl{},
	}
	for _, name := range files {
		if strings.HasSuffix(name, "_test.go") {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.SkipObjectResolution)
		if err != nil {
			return nil, err
		}
		ast.Inspect(file, pkg.collect)
	}
	return pkg, nil
}

func (p *goPackage) collect(node ast.Node) (descend bool) {
	switch node := node.(type) {
	case *ast.File, *ast.GenDecl:
		return true
	case *ast.ImportSpec:
		importPath := unquote(node.Path)
		p.imports[path.Base(importPath)] = importPath
	case *ast.TypeSpec:
		p.types[node.Name.Name] = node.Type
	case *ast.FuncDecl:
		p.functions[node.Name.Name] = node
	case *ast.ValueSpec:
		if len(node.Values) == 1 {
			if _, literal := node.Values[0].(*ast.BasicLit); literal {
				p.constants = append(p.constants, node)
			}
		}
	}
	return false
}

// values returns the literals of the constants of a named type.
func (p *goPackage) values(typeName string) (literals []string) {
	for _, constant := range p.constants {
		if name, ok := constant.Type.(*ast.Ident); ok && name.Name == typeName {
			literals = append(literals, literal(constant))
		}
	}
	return literals
}

// valueOf returns a literal as it is written, or the one that a constant stands for.
func (p *goPackage) valueOf(expr ast.Expr) string {
	text := types.ExprString(expr)
	for _, constant := range p.constants {
		if constant.Names[0].Name == text {
			return literal(constant)
		}
	}
	return text
}

func literal(constant *ast.ValueSpec) string { return constant.Values[0].(*ast.BasicLit).Value }

func unquote(literal *ast.BasicLit) string {
	if literal == nil {
		return ""
	}
	text, _ := strconv.Unquote(literal.Value) // the parser has checked it
	return text
}
