//! An archive's code, as lines of statements, and where each class and function is among them.
//!
//! A statement that is not understood is kept as such, and matters only if it is reached.

use std::collections::HashMap;

use super::parser::parse;
use super::tokens::next_line;
use super::value::Value;

pub enum Expression<'a> {
    Literal(Value<'a>),
    Word(&'a str),
    Attribute(Box<Expression<'a>>, &'a str),
    Index(Box<Expression<'a>>, Vec<Expression<'a>>),
    Call(Box<Expression<'a>>, Vec<Expression<'a>>),
    /// `name=value`, among a call's arguments.
    Keyword(&'a str, Box<Expression<'a>>),
    /// A list or a tuple.
    List(Vec<Expression<'a>>),
    /// Keys and values in turn.
    Dict(Vec<Expression<'a>>),
}

pub struct Parameter<'a> {
    pub name: &'a str,
    pub is_dict: bool,
    pub default: Option<Expression<'a>>,
}

pub enum Statement<'a> {
    /// Its name, and the class that it derives from or nothing.
    Class(&'a str, &'a str),
    Function(&'a str, Vec<Parameter<'a>>),
    Assign(Expression<'a>, Expression<'a>),
    Evaluate(Expression<'a>),
    Return(Expression<'a>),
    If(Expression<'a>),
    Else,
    While(Expression<'a>),
    /// Its counter, and the number of turns.
    For(&'a str, Expression<'a>),
    With(Expression<'a>),
    Pass,
    Unknown,
}

pub struct Line<'a> {
    pub statement: Statement<'a>,
    pub text: &'a str,
    /// The first line after the block that this one opens, or else just the next.
    pub end: usize,
}

/// The lines of all of an archive's files.
#[derive(Default)]
pub struct Code<'a> {
    pub lines: Vec<Line<'a>>,
    /// The line of each class and function by its dotted name, and of each member of a class by
    /// that class's line and its own name.
    definitions: HashMap<String, usize>,
}

impl<'a> Code<'a> {
    /// `module` is the file's dotted name.
    pub fn add(&mut self, module: &str, mut source: &'a str) {
        // Each block that is still open: its indentation and its first line.
        let mut open: Vec<(usize, usize)> = Vec::new();
        while !source.is_empty() {
            let start = source.trim_start_matches(' ');
            let indent = source.len() - start.len();
            let tokens = next_line(&mut source);
            if tokens.is_empty() {
                continue;
            }
            let at = self.lines.len();
            while let Some((_, line)) = open.pop_if(|(own, _)| *own >= indent) {
                self.lines[line].end = at;
            }
            let statement = parse(&tokens).unwrap_or(Statement::Unknown);
            if let Statement::Class(name, _)
            | Statement::Function(name, _)
            | Statement::Assign(Expression::Word(name), _) = statement
            {
                match open.last().map(|&(_, line)| (line, &self.lines[line].statement)) {
                    None => self.definitions.insert(format!("{module}.{name}"), at),
                    Some((class, Statement::Class(..))) => {
                        self.definitions.insert(format!("{class} {name}"), at)
                    }
                    _ => None,
                };
            }
            let text = start[..start.len() - source.len()].trim_end();
            self.lines.push(Line { statement, text, end: at + 1 });
            open.push((indent, at));
        }
        for (_, line) in open {
            self.lines[line].end = self.lines.len();
        }
    }

    #[inline(never)]
    pub fn find(&self, name: &str) -> Option<usize> {
        self.definitions.get(name).copied()
    }

    /// `class` is the line of one.
    #[inline(never)]
    pub fn member(&self, class: usize, name: &str) -> Option<usize> {
        self.find(&format!("{class} {name}"))
    }

    /// The class of this dotted name, and the one that it derives from.
    pub fn class(&self, name: &str) -> Option<(usize, &'a str)> {
        let line = self.find(name)?;
        match self.lines[line].statement {
            Statement::Class(_, base) => Some((line, base)),
            _ => None,
        }
    }

    /// Of the function on this line. A method's first is `self`.
    pub fn parameters(&self, line: usize) -> Option<&[Parameter<'a>]> {
        match &self.lines[line].statement {
            Statement::Function(_, parameters) => Some(parameters),
            _ => None,
        }
    }
}
