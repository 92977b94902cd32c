//! Finds the safety checks in the source, and gives each a switch that removes it at run time.
//!
//! A switch is asked only when its check is about to stop something. So one build serves all
//! mutants, and one run shows which tests can notice which.

use std::ops::Range;

use syn::spanned::Spanned;
use syn::visit::{self, Visit};
use syn::{BinOp, Block, Expr, ReturnType, Signature, Stmt};

/// Every `check?;` and every refusal in these files is a safety check.
pub const SAFETY_CODE: [&str; 12] = [
    "src/plan/disruption.rs",
    "src/plan/drain.rs",
    "src/plan/ensure/scale_down/repair.rs",
    "src/plan/ensure/upscale/init.rs",
    "src/plan/ensure/upscale/join.rs",
    "src/plan/ensure/upscale/restore.rs",
    "src/plan/fitness.rs",
    "src/plan/proof.rs",
    "src/plan/quorum.rs",
    "src/plan/restore.rs",
    "src/plan/retire.rs",
    "src/plan/safety.rs",
];
/// So is every call of one of these, wherever it is.
const GATES: [&str; 7] = [
    "await_turn",
    "check_owner",
    "disrupt",
    "drain",
    "leave_etcd",
    "prepare_restart",
    "snapshot_etcd",
];
/// And every condition that these functions need in order to allow something.
const PERMITS: [&str; 6] =
    ["agrees_with", "is_beyond_hope", "is_in_service", "is_licensed", "is_on_remote", "is_proven"];

pub struct Check {
    /// The file, the function and the check's own text.
    pub name: String,
    /// What is put before and after the range. `SWITCH` is true when the check is removed.
    wrapping: (Range<usize>, &'static str, &'static str),
}

/// Adds the file's checks to the list, and returns it with a switch around each.
pub fn add_switches(path: &str, source: &str, checks: &mut Vec<Check>) -> String {
    let mut finder = Finder { path, source, function: Function::default(), found: Vec::new() };
    finder.visit_file(&syn::parse_file(source).unwrap());
    let mut insertions = Vec::new();
    for check in finder.found {
        let (range, before, after) = &check.wrapping;
        let switch = format!("crate::switch::is_off({})", checks.len());
        let parts = [(range.start, before), (range.end, after)];
        insertions.extend(parts.map(|(at, text)| (at, text.replace("SWITCH", &switch))));
        checks.push(check);
    }
    insertions.sort_by_key(|(at, _)| *at);
    let mut changed = source.to_owned();
    insertions.iter().rev().for_each(|(at, text)| changed.insert_str(*at, text));
    changed
}

#[derive(Default)]
struct Function {
    name: String,
    /// It returns an error or nothing, so a refusal can become a success.
    is_verdict: bool,
}

struct Finder<'a> {
    path: &'a str,
    source: &'a str,
    function: Function,
    found: Vec<Check>,
}

impl Finder<'_> {
    fn text(&self, part: &impl Spanned) -> String {
        self.source[part.span().byte_range()].split_whitespace().collect::<Vec<_>>().join(" ")
    }

    fn add(&mut self, part: &impl Spanned, before: &'static str, after: &'static str) {
        let text: String = self.text(part).chars().take(60).collect();
        let name = format!("{} {}: {}", self.path, self.function.name, text.trim_end());
        self.found.push(Check { name, wrapping: (part.span().byte_range(), before, after) });
    }

    fn is_safety_code(&self) -> bool {
        SAFETY_CODE.contains(&self.path)
    }

    fn is_gate(&self, call: &Expr) -> bool {
        let name = match call {
            Expr::MethodCall(call) => call.method.to_string(),
            Expr::Call(call) => self.text(&call.func),
            _ => return false,
        };
        self.is_safety_code() || GATES.contains(&&*name)
    }

    fn is_refusal(&self, expression: &impl Spanned) -> bool {
        let text = self.text(expression);
        let text = text.trim_start_matches("return ");
        self.is_safety_code()
            && (text.starts_with("Err(Reason::") || text.starts_with("Err(Halt::"))
    }

    fn enter(&mut self, signature: &Signature, body: &Block) {
        let output = match &signature.output {
            ReturnType::Type(_, output) => self.text(output),
            ReturnType::Default => String::new(),
        };
        let is_verdict = output == "Flow" || output.starts_with("Result<(), ");
        self.function = Function { name: signature.ident.to_string(), is_verdict };
        self.visit_block(body);
    }
}

impl Visit<'_> for Finder<'_> {
    /// Only tests have modules within a file.
    fn visit_item_mod(&mut self, _: &syn::ItemMod) {}

    fn visit_item_fn(&mut self, function: &syn::ItemFn) {
        self.enter(&function.sig, &function.block);
    }

    fn visit_impl_item_fn(&mut self, function: &syn::ImplItemFn) {
        self.enter(&function.sig, &function.block);
    }

    fn visit_stmt(&mut self, statement: &Stmt) {
        match statement {
            Stmt::Expr(Expr::Try(attempt), Some(_)) if self.is_gate(&attempt.expr) => {
                let pardon = ".map(drop).or_else(|it| if SWITCH { Ok(()) } else { Err(it) })";
                self.add(&attempt.expr, "", pardon);
            }
            Stmt::Expr(Expr::Return(_), Some(_)) if self.is_refusal(statement) => {
                return self.add(statement, "if !SWITCH { ", " }");
            }
            _ => {}
        }
        visit::visit_stmt(self, statement);
    }

    /// The `else` of a `let` has to leave, so its refusal cannot be skipped.
    fn visit_local_init(&mut self, init: &syn::LocalInit) {
        self.visit_expr(&init.expr);
    }

    fn visit_expr(&mut self, expression: &Expr) {
        let is_and = |it: &Expr| matches!(it, Expr::Binary(it) if matches!(it.op, BinOp::And(_)));
        match expression {
            Expr::Call(_) if self.function.is_verdict && self.is_refusal(expression) => {
                self.add(expression, "if SWITCH { Ok(()) } else { ", " }");
            }
            Expr::Binary(both) if is_and(expression) && PERMITS.contains(&&*self.function.name) => {
                for side in [&both.left, &both.right] {
                    match is_and(side) {
                        true => self.visit_expr(side),
                        false => self.add(side, "(", " || SWITCH)"),
                    }
                }
            }
            // In a permit, these are the exceptions rather than the conditions.
            Expr::Closure(_) if PERMITS.contains(&&*self.function.name) => {}
            _ => visit::visit_expr(self, expression),
        }
    }
}
