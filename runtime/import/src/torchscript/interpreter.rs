//! Runs statements and expressions. Only the branches that are taken are looked at.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;

use anyhow::{Result, bail, ensure};

use super::code::{Code, Expression, Statement};
use super::graph::Graph;
use super::value::{Heap, Value};
use super::{ops, over_limit, unsupported};

/// Of blocks and expressions. A module within another takes two or three.
const MAX_DEPTH: usize = 150;

type Locals<'a> = HashMap<&'a str, Value<'a>>;
pub type Keywords<'a> = Vec<(&'a str, Value<'a>)>;

/// One run of the program, on its own copy of the module.
pub struct Run<'a> {
    pub code: &'a Code<'a>,
    /// The list that the code knows as `CONSTANTS`.
    pub constants: usize,
    pub heap: RefCell<Heap<'a>>,
    pub graph: Graph<'a>,
    pub depth: Cell<usize>,
}

impl<'a> Run<'a> {
    pub fn call_method(
        &self,
        name: &str,
        arguments: Vec<Value<'a>>,
        keywords: &Keywords<'a>,
    ) -> Result<Value<'a>> {
        let method = match arguments.first() {
            Some(&Value::Object(class, _)) => self.code.member(class, name),
            _ => None,
        };
        self.call_function(name, method, arguments, keywords)
    }

    fn call_function(
        &self,
        name: &str,
        line: Option<usize>,
        arguments: Vec<Value<'a>>,
        keywords: &Keywords<'a>,
    ) -> Result<Value<'a>> {
        let unknown = || unsupported(format_args!("calls {name}"));
        let (line, parameters) =
            line.and_then(|line| Some((line, self.code.parameters(line)?))).ok_or_else(unknown)?;
        ensure!(arguments.len() + keywords.len() <= parameters.len(), unknown());
        let mut locals = Locals::new();
        for (at, parameter) in parameters.iter().enumerate() {
            self.graph.take_steps(1 + keywords.len())?;
            let named = keywords.iter().find(|(name, _)| *name == parameter.name);
            let value = match arguments.get(at).or(named.map(|(_, value)| value)) {
                Some(value) => *value,
                None => self.evaluate(parameter.default.as_ref().ok_or_else(unknown)?, &locals)?,
            };
            locals.insert(parameter.name, value);
        }
        Ok(self.block(line, &mut locals)?.unwrap_or(Value::None))
    }

    /// An error ends the run, so only a step that succeeds has to come back up.
    fn descend(&self) -> Result<usize> {
        let depth = self.depth.replace(self.depth.get() + 1);
        ensure!(depth < MAX_DEPTH, over_limit(MAX_DEPTH, "nested calls and blocks"));
        self.graph.take_steps(1).map(|()| depth)
    }

    /// Runs the lines under `header`, and gives what they return, if they do.
    fn block(&self, header: usize, locals: &mut Locals<'a>) -> Result<Option<Value<'a>>> {
        let (outer, lines) = (self.descend()?, &self.code.lines);
        let (mut at, mut returned, mut skips_else) = (header + 1, None, true);
        while at < lines[header].end && returned.is_none() {
            self.graph.take_steps(1)?;
            let unknown =
                || unsupported(format_args!("has the statement `{:.80}`", lines[at].text));
            match &lines[at].statement {
                Statement::Pass => {}
                Statement::Evaluate(expression) => drop(self.evaluate(expression, locals)?),
                Statement::Return(expression) => {
                    returned = Some(self.evaluate(expression, locals)?)
                }
                Statement::Assign(target, expression) => {
                    let value = self.evaluate(expression, locals)?;
                    ensure!(self.assign(target, value, locals)?, unknown());
                }
                Statement::If(condition) => {
                    let Value::Bool(holds) = self.evaluate(condition, locals)? else {
                        bail!(unknown())
                    };
                    skips_else = holds;
                    returned = if holds { self.block(at, locals)? } else { None };
                }
                Statement::Else if skips_else => {}
                Statement::Else => returned = self.block(at, locals)?,
                Statement::While(condition) => {
                    while returned.is_none() {
                        match self.evaluate(condition, locals)? {
                            Value::Bool(true) => returned = self.block(at, locals)?,
                            Value::Bool(false) => break,
                            _ => bail!(unknown()),
                        }
                    }
                }
                Statement::For(counter, turns) => {
                    let Value::Int(turns) = self.evaluate(turns, locals)? else { bail!(unknown()) };
                    for turn in 0..turns {
                        locals.insert(counter, Value::Int(turn));
                        returned = self.block(at, locals)?;
                        if returned.is_some() {
                            break;
                        }
                    }
                }
                Statement::With(context) => {
                    // Any other, such as `autocast`, may change what the block computes.
                    let no_grad = self.code.find("__torch__.torch.autograd.grad_mode.no_grad");
                    let context = self.evaluate(context, locals)?;
                    ensure!(
                        matches!(context, Value::Object(class, _) if Some(class) == no_grad),
                        unknown()
                    );
                    returned = self.block(at, locals)?;
                }
                _ => bail!(unknown()),
            }
            at = lines[at].end;
        }
        self.depth.set(outer);
        Ok(returned)
    }

    /// Whether the target is one that can take this value.
    fn assign(
        &self,
        target: &Expression<'a>,
        value: Value<'a>,
        locals: &mut Locals<'a>,
    ) -> Result<bool> {
        match (target, value) {
            (Expression::Word(name), _) => drop(locals.insert(name, value)),
            (Expression::List(targets), Value::List(list)) => {
                let items = self.items(list)?;
                self.graph.check_size(items.len(), targets.len())?;
                for (target, item) in targets.iter().zip(items) {
                    if !self.assign(target, item, locals)? {
                        return Ok(false);
                    }
                }
            }
            (Expression::Attribute(owner, name), _) => {
                let Value::Object(_, attributes) = self.evaluate(owner, locals)? else {
                    return Ok(false);
                };
                self.set_entry(attributes, Value::Text(name), value)?;
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn evaluate(&self, expression: &Expression<'a>, locals: &Locals<'a>) -> Result<Value<'a>> {
        let outer = self.descend()?;
        let unknown = |name| unsupported(format_args!("uses the name {name}"));
        let value = match *expression {
            Expression::Literal(Value::Path(path)) if path.starts_with("CONSTANTS") => {
                let index = path.strip_prefix("CONSTANTS.c").and_then(|index| index.parse().ok());
                let constants = &self.heap.borrow().lists[self.constants];
                *index.and_then(|index: usize| constants.get(index)).ok_or_else(|| unknown(path))?
            }
            Expression::Literal(value) => value,
            Expression::Word(name) => *locals.get(name).ok_or_else(|| unknown(name))?,
            Expression::Keyword(name, _) => bail!(unknown(name)),
            Expression::Attribute(ref owner, name) => ops::call(
                self,
                "getattr",
                vec![self.evaluate(owner, locals)?, Value::Text(name)],
                Vec::new(),
            )?,
            Expression::Index(ref container, ref index) => {
                let container = self.evaluate(container, locals)?;
                let (mut arguments, keywords) = self.arguments(index, locals)?;
                arguments.insert(0, container);
                ops::call(self, "torch.__getitem__", arguments, keywords)?
            }
            Expression::List(ref items) => {
                Value::List(self.new_list(self.arguments(items, locals)?.0)?)
            }
            Expression::Dict(ref items) => {
                Value::Dict(self.new_list(self.arguments(items, locals)?.0)?)
            }
            Expression::Call(ref callee, ref arguments) => self.call(callee, arguments, locals)?,
        };
        self.depth.set(outer);
        Ok(value)
    }

    fn arguments(
        &self,
        all: &[Expression<'a>],
        locals: &Locals<'a>,
    ) -> Result<(Vec<Value<'a>>, Keywords<'a>)> {
        let (mut positional, mut keywords) = (Vec::new(), Vec::new());
        for argument in all {
            match argument {
                Expression::Keyword(name, value) => {
                    keywords.push((*name, self.evaluate(value, locals)?))
                }
                _ => positional.push(self.evaluate(argument, locals)?),
            }
        }
        Ok((positional, keywords))
    }

    fn call(
        &self,
        callee: &Expression<'a>,
        arguments: &[Expression<'a>],
        locals: &Locals<'a>,
    ) -> Result<Value<'a>> {
        let path = match (callee, arguments) {
            // Their first argument is a type.
            (Expression::Word("uninitialized"), _) => return Ok(Value::None),
            (Expression::Word("unchecked_cast"), [_, value]) => {
                return self.evaluate(value, locals);
            }
            (Expression::Word("annotate"), [kind, value]) => {
                return match (kind, self.evaluate(value, locals)?) {
                    (
                        Expression::Word(kind @ ("int" | "float" | "number")),
                        value @ Value::Tensor(_),
                    ) => ops::call(
                        self,
                        if *kind == "number" { "torch.item" } else { kind },
                        vec![value],
                        Vec::new(),
                    ),
                    (_, value) => Ok(value),
                };
            }
            (Expression::Attribute(owner, name), _) => {
                let owner = self.evaluate(owner, locals)?;
                let (mut arguments, keywords) = self.arguments(arguments, locals)?;
                arguments.insert(0, owner);
                return self.call_method(name, arguments, &keywords);
            }
            (&Expression::Word(name), _) if !locals.contains_key(name) => name,
            _ => match self.evaluate(callee, locals)? {
                Value::Path(path) => path,
                _ => bail!(unsupported(format_args!("calls what is not a function"))),
            },
        };
        let (arguments, keywords) = self.arguments(arguments, locals)?;
        if !path.starts_with("__torch__") {
            return ops::call(self, path, arguments, keywords);
        }
        match self.code.class(path.strip_suffix(".__new__").unwrap_or(path)) {
            Some((_, "NamedTuple")) if keywords.is_empty() => {
                Ok(Value::List(self.new_list(arguments)?))
            }
            Some((class, "")) if path.ends_with(".__new__") => {
                Ok(Value::Object(class, self.new_list(Vec::new())?))
            }
            _ => self.call_function(path, self.code.find(path), arguments, &keywords),
        }
    }
}
