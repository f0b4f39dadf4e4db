//! Reading and making the nodes of expression trees, for which C has macros.

use std::ffi::c_void;
use std::marker::PhantomData;
use std::ptr::{NonNull, null_mut};

use pgrx::pg_sys::{self, BoolExprType, Datum, NodeTag, Oid};
use pgrx::{FromDatum, pg_guard};

use crate::pg::catalog::types;

/// A node's structure, and the tag that stands for it.
///
/// # Safety
/// Every node with that tag must be of this type.
pub(in crate::pg) unsafe trait Tagged {
    const TAG: NodeTag;
}

macro_rules! tagged {
    ($($type:ident: $tag:ident),+ $(,)?) => {$(
        // SAFETY: PostgreSQL names each tag after its structure.
        unsafe impl Tagged for pg_sys::$type {
            const TAG: NodeTag = NodeTag::$tag;
        }
    )+};
}

tagged! {
    AlterTableStmt: T_AlterTableStmt, BoolExpr: T_BoolExpr, Const: T_Const,
    Constraint: T_Constraint, CreateTrigStmt: T_CreateTrigStmt, DiscardStmt: T_DiscardStmt,
    FromExpr: T_FromExpr, FuncExpr: T_FuncExpr, IndexStmt: T_IndexStmt, JoinExpr: T_JoinExpr,
    OpExpr: T_OpExpr, PartitionBoundSpec: T_PartitionBoundSpec, RelabelType: T_RelabelType,
    SupportRequestSimplify: T_SupportRequestSimplify, RawStmt: T_RawStmt, RuleStmt: T_RuleStmt,
    TriggerData: T_TriggerData, VacuumStmt: T_VacuumStmt, Var: T_Var,
}

/// `node`, if it is a `T`.
///
/// # Safety
/// `node` must be NULL, or a node that nothing else changes while the result is in use.
pub(in crate::pg) unsafe fn cast<'a, T: Tagged>(node: *mut impl Sized) -> Option<&'a mut T> {
    // SAFETY: every node begins with its tag.
    unsafe { (node.cast::<pg_sys::Node>().as_ref()?.type_ == T::TAG).then(|| &mut *node.cast()) }
}

/// # Safety
/// `list` must be a list that stays as it is while the result is in use, and whose cells
/// each hold a `T`. NULL is the empty one.
pub(in crate::pg) unsafe fn items<'a, T>(list: *const pg_sys::List) -> &'a [T] {
    const { assert!(size_of::<pg_sys::ListCell>() == size_of::<T>()) };
    // SAFETY: a list has `length` cells.
    unsafe {
        let Some(list) = list.as_ref() else { return &[] };
        std::slice::from_raw_parts(list.elements.cast(), list.length as usize)
    }
}

/// # Safety
/// `list` must be NULL, or a list of OIDs.
pub(in crate::pg) unsafe fn oids(list: *const pg_sys::List) -> Vec<Oid> {
    // SAFETY: the caller's promise.
    unsafe { items::<pg_sys::ListCell>(list).iter().map(|cell| cell.oid_value).collect() }
}

/// An expression in memory that lasts for `'a`.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Node<'a>(NonNull<pg_sys::Node>, PhantomData<&'a ()>);

/// What a [`Node`] is.
pub enum Expr<'a> {
    /// Of the table at that place in the query's range table.
    Column(usize),
    Constant(Constant<'a>),
    /// A function, and its arguments.
    Call(Oid, &'a [Node<'a>]),
    Operator(Oid, &'a [Node<'a>]),
    /// A cast that changes no bit, as from a domain to its base type.
    Relabel(Node<'a>),
    Other,
}

pub struct Constant<'a> {
    sql_type: Oid,
    value: Option<Datum>,
    memory: PhantomData<&'a ()>,
}

impl<'a> Constant<'a> {
    pub fn is_null(&self) -> bool {
        self.value.is_none()
    }

    /// In the database's encoding.
    pub fn text(&self) -> Option<&'a [u8]> {
        let value = self.value.filter(|_| self.sql_type == pg_sys::TEXTOID)?;
        // SAFETY: it is text, and a constant is never toasted.
        unsafe { <&[u8]>::from_datum(value, false) }
    }

    /// The microseconds of a `timestamptz`.
    pub fn instant(&self) -> Option<i64> {
        self.value.filter(|_| self.sql_type == pg_sys::TIMESTAMPTZOID).map(|at| at.value() as i64)
    }
}

impl<'a> Node<'a> {
    /// # Safety
    /// `node` must be an expression that lasts for `'a`.
    pub(in crate::pg) unsafe fn new(node: *mut impl Sized) -> Self {
        Self(NonNull::new(node.cast()).expect("an expression is not NULL"), PhantomData)
    }

    pub(in crate::pg) fn as_ptr<T>(self) -> *mut T {
        self.0.as_ptr().cast()
    }

    pub fn expr(self) -> Expr<'a> {
        let node = self.0.as_ptr();
        // SAFETY: the parts of an expression last as long as it does, and no argument is NULL.
        unsafe {
            if let Some(column) = cast::<pg_sys::Var>(node) {
                Expr::Column(column.varno as usize)
            } else if let Some(it) = cast::<pg_sys::Const>(node) {
                let value = (!it.constisnull).then_some(it.constvalue);
                Expr::Constant(Constant { sql_type: it.consttype, value, memory: PhantomData })
            } else if let Some(call) = cast::<pg_sys::FuncExpr>(node) {
                Expr::Call(call.funcid, items(call.args))
            } else if let Some(operation) = cast::<pg_sys::OpExpr>(node) {
                Expr::Operator(operation.opno, items(operation.args))
            } else if let Some(relabel) = cast::<pg_sys::RelabelType>(node) {
                Expr::Relabel(Self::new(relabel.arg))
            } else {
                Expr::Other
            }
        }
    }

    pub fn constant(self) -> Option<Constant<'a>> {
        if let Expr::Constant(constant) = self.expr() { Some(constant) } else { None }
    }

    pub fn sql_type(self) -> Oid {
        // SAFETY: it is an expression.
        unsafe { pg_sys::exprType(self.as_ptr()) }
    }

    /// The expressions directly under it, without those of a subquery.
    pub fn children(self) -> Vec<Self> {
        #[pg_guard]
        unsafe extern "C-unwind" fn collect(node: *mut pg_sys::Node, found: *mut c_void) -> bool {
            // SAFETY: the walker passes NULL or a part of the expression, and the vector below.
            unsafe {
                match node.as_ref().map(|node| node.type_) {
                    None | Some(NodeTag::T_Query) => {}
                    Some(NodeTag::T_List) => {
                        _ = pg_sys::expression_tree_walker(node, Some(collect), found)
                    }
                    Some(_) => (*found.cast::<Vec<Node>>()).push(Node::new(node)),
                }
            }
            false
        }
        let mut found = Vec::new();
        // SAFETY: it is an expression. The walker checks the depth of the stack.
        unsafe {
            pg_sys::expression_tree_walker(self.as_ptr(), Some(collect), (&raw mut found).cast())
        };
        found
    }

    /// Whether it, or an expression under it, calls `function`.
    pub fn calls(self, function: Oid) -> bool {
        matches!(self.expr(), Expr::Call(called, _) if called == function)
            || self.children().into_iter().any(|child| child.calls(function))
    }

    /// Whether it has one value for all rows of a scan, and can be copied.
    pub fn is_fixed_for_scan(self) -> bool {
        let node = self.as_ptr();
        // SAFETY: as above.
        unsafe {
            !(pg_sys::contain_var_clause(node)
                || pg_sys::contain_volatile_functions(node)
                || pg_sys::contain_subplans(node))
        }
    }
}

/// Makes nodes in the current memory context, which lasts for `'a`. The executor trusts the
/// types in a tree, so these functions check them. None of the nodes has a collation.
#[derive(Clone, Copy)]
pub struct Builder<'a>(PhantomData<*const &'a ()>);

impl<'a> Builder<'a> {
    /// # Safety
    /// The current memory context must last for `'a`.
    pub(in crate::pg) unsafe fn new() -> Self {
        Self(PhantomData)
    }

    pub fn copy(self, node: Node) -> Node<'a> {
        // SAFETY: it copies any node.
        unsafe { Node::new(pg_sys::copyObjectImpl(node.as_ptr())) }
    }

    pub fn bigint(self, value: i64) -> Node<'a> {
        self.constant(pg_sys::INT8OID, value)
    }

    pub fn boolean(self, value: bool) -> Node<'a> {
        self.constant(pg_sys::BOOLOID, value)
    }

    pub fn regclass(self, relation: Oid) -> Node<'a> {
        self.constant(pg_sys::REGCLASSOID, relation)
    }

    fn constant(self, sql_type: Oid, value: impl Into<Datum>) -> Node<'a> {
        let value = value.into();
        // SAFETY: each of the types above is passed by value.
        unsafe {
            let length = pg_sys::get_typlen(sql_type).into();
            Node::new(pg_sys::makeConst(sql_type, -1, Oid::INVALID, length, value, false, true))
        }
    }

    pub fn call(self, function: Oid, arguments: &[Node<'a>]) -> Node<'a> {
        let result = result_type(function, &types::argument_types(function), arguments);
        // SAFETY: `result_type` has checked the arguments, and gives the function's own type.
        unsafe { self.checked_call(function, result, arguments) }
    }

    /// For a function of this library that has a last argument of type `internal`, so that SQL
    /// cannot call it. That gets a null pointer.
    pub fn call_hidden(self, function: Oid, arguments: &[Node<'a>]) -> Node<'a> {
        let mut wanted = types::argument_types(function);
        assert!(wanted.pop() == Some(pg_sys::INTERNALOID) && types::is_in_this_library(function));
        let result = result_type(function, &wanted, arguments);
        let arguments = [arguments, &[self.constant(pg_sys::INTERNALOID, 0)]].concat();
        // SAFETY: the types are checked, and each entry point of ours takes NULL for an `internal`.
        unsafe { self.checked_call(function, result, &arguments) }
    }

    /// # Safety
    /// The function must take these arguments, and return that type.
    unsafe fn checked_call(self, function: Oid, result: Oid, arguments: &[Node<'a>]) -> Node<'a> {
        let (none, form) = (Oid::INVALID, pg_sys::CoercionForm::COERCE_EXPLICIT_CALL);
        // SAFETY: the caller has checked the types, which is all that the executor relies on.
        unsafe {
            Node::new(pg_sys::makeFuncExpr(function, result, list(arguments), none, none, form))
        }
    }

    pub fn operator(self, operator: Oid, left: Node<'a>, right: Node<'a>) -> Node<'a> {
        let none = Oid::INVALID;
        // SAFETY: the types are those of the operator's function.
        unsafe {
            let function = pg_sys::get_opcode(operator);
            let result = result_type(function, &types::argument_types(function), &[left, right]);
            let (left, right) = (left.as_ptr(), right.as_ptr());
            let node = pg_sys::make_opclause(operator, result, false, left, right, none, none);
            pg_sys::set_opfuncid(node.cast());
            Node::new(node)
        }
    }

    pub fn or(self, left: Node<'a>, right: Node<'a>) -> Node<'a> {
        // SAFETY: any datum can be read as a boolean.
        unsafe { Node::new(pg_sys::makeBoolExpr(BoolExprType::OR_EXPR, list(&[left, right]), -1)) }
    }

    pub fn coalesce(self, first: Node<'a>, second: Node<'a>) -> Node<'a> {
        assert_eq!(first.sql_type(), second.sql_type());
        // SAFETY: the tag is that of the structure, and zero suits its other fields.
        unsafe {
            let node =
                pg_sys::palloc0(size_of::<pg_sys::CoalesceExpr>()).cast::<pg_sys::CoalesceExpr>();
            (*node).xpr.type_ = NodeTag::T_CoalesceExpr;
            ((*node).coalescetype, (*node).location) = (first.sql_type(), -1);
            (*node).args = list(&[first, second]);
            Node::new(node)
        }
    }
}

/// Panics unless the arguments have the `wanted` types. A pseudo-type would need more checks.
fn result_type(function: Oid, wanted: &[Oid], arguments: &[Node]) -> Oid {
    assert!(!types::is_polymorphic(function) && !wanted.iter().copied().any(types::is_pseudo));
    // SAFETY: both are lookups in the catalog caches, which take any OID.
    unsafe {
        let fits = |(it, wanted): (&Node, &Oid)| pg_sys::IsBinaryCoercible(it.sql_type(), *wanted);
        assert!(wanted.len() == arguments.len() && arguments.iter().zip(wanted).all(fits));
        pg_sys::get_func_rettype(function)
    }
}

pub(in crate::pg) fn list(nodes: &[Node]) -> *mut pg_sys::List {
    // SAFETY: it only stores the pointers.
    nodes.iter().fold(null_mut(), |list, node| unsafe { pg_sys::lappend(list, node.as_ptr()) })
}
