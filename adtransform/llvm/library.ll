; What every kernel links with: its memory, and the arrays that it takes and gives.
;
; A call is a watch (runtime/assembly/watches.py), then its first block, then its callbacks.
; All of a call's blocks are on one list, so nothing leaks wherever it stops.
;
; A block is this header, then its contents:
;   0 the place that points to it     3 holders: the call, and each array that Python has on it
;   1 the next block                  4 a Python object that it keeps alive, or null
;   2 references from native code     5 1 for a list of numbers, 2 for one of references, else 0
; A list is its items' address, their count and their room. A reference is an address and a block.
;
; $head is the size of a Python object's header.

@adtransform_numpy_ndarray = hidden global ptr null
@adtransform_numpy_FromAny = hidden global ptr null
@adtransform_numpy_NewFromDescr = hidden global ptr null
@adtransform_numpy_SetBaseObject = hidden global ptr null
@adtransform_builtin_None = hidden global ptr null
@adtransform_builtin_RecursionError = hidden global ptr null
@in_native_code = private constant [15 x i8] c"in native code\00"

declare ptr @malloc(i64)
declare ptr @realloc(ptr, i64)
declare void @free(ptr)
declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)
declare void @Py_IncRef(ptr)
declare void @Py_DecRef(ptr)
declare ptr @PyErr_Occurred()
declare ptr @PyErr_NoMemory()
declare void @PyErr_SetString(ptr, ptr)
declare i32 @PyErr_BadArgument()
declare ptr @PyCapsule_New(ptr, ptr, ptr)
declare ptr @PyCapsule_GetPointer(ptr, ptr)

define hidden void @adtransform_note(ptr %call, i64 %reason) cold {
  %first_at = getelementptr i64, ptr %call, i64 4
  %first = load ptr, ptr %first_at
  %reason_at = getelementptr i64, ptr %first, i64 2
  %old = atomicrmw umax ptr %reason_at, i64 %reason monotonic
  ret void
}

define internal void @link(ptr %call, ptr %block) {
  %head = getelementptr i64, ptr %call, i64 5
  %next = load ptr, ptr %head
  %next_at = getelementptr i64, ptr %block, i64 1
  store ptr %head, ptr %block
  store ptr %next, ptr %next_at
  store ptr %block, ptr %head
  %is_last = icmp eq ptr %next, null
  br i1 %is_last, label %done, label %before
before:
  store ptr %next_at, ptr %next
  br label %done
done:
  ret void
}

define internal void @unlink(ptr %block) {
  %place = load ptr, ptr %block
  %next_at = getelementptr i64, ptr %block, i64 1
  %next = load ptr, ptr %next_at
  store ptr %next, ptr %place
  %is_last = icmp eq ptr %next, null
  br i1 %is_last, label %done, label %before
before:
  store ptr %place, ptr %next
  br label %done
done:
  ret void
}

; A block with room for `count` items that start on a cache line, or null.
define hidden ptr @adtransform_allocate(ptr %call, i64 %count, i64 %itemsize, i64 %kind) {
  %is_negative = icmp slt i64 %count, 0
  %length = select i1 %is_negative, i64 0, i64 %count
  %is_absurd = icmp ugt i64 %length, u0x100000000000000
  br i1 %is_absurd, label %failed, label %ask
ask:
  %size = mul i64 %length, %itemsize
  %whole = add i64 %size, 128
  %block = call ptr @malloc(i64 %whole)
  %is_null = icmp eq ptr %block, null
  br i1 %is_null, label %failed, label %found
found:
  %counts = getelementptr i64, ptr %block, i64 2
  %header = insertelement <4 x i64> <i64 1, i64 1, i64 0, i64 0>, i64 %kind, i32 3
  store <4 x i64> %header, ptr %counts, align 8
  call void @link(ptr %call, ptr %block)
  %is_large = icmp ugt i64 %size, u0x3FFFFF
  br i1 %is_large, label %large, label %done
large:
  call void @adtransform_advise(ptr %block, i64 %size)
  br label %done
done:
  ret ptr %block
failed:
  call void @adtransform_note(ptr %call, i64 $OUT_OF_MEMORY)
  ret ptr null
}

; A list's items, moved to where there is room for `size` bytes of them, or null.
define hidden ptr @adtransform_grow(ptr %call, ptr %items, i64 %size) {
  %is_new = icmp eq ptr %items, null
  br i1 %is_new, label %first, label %again
first:
  %made = call ptr @adtransform_allocate(ptr %call, i64 %size, i64 1, i64 0)
  br label %done
again:
  %block = getelementptr i64, ptr %items, i64 -6
  call void @unlink(ptr %block)
  %whole = add i64 %size, 48
  %moved = call ptr @realloc(ptr %block, i64 %whole)
  %has_failed = icmp eq ptr %moved, null
  %kept = select i1 %has_failed, ptr %block, ptr %moved
  call void @link(ptr %call, ptr %kept)
  br i1 %has_failed, label %failed, label %done
failed:
  call void @adtransform_note(ptr %call, i64 $OUT_OF_MEMORY)
  br label %done
done:
  %found = phi ptr [%made, %first], [%moved, %again], [null, %failed]
  %is_null = icmp eq ptr %found, null
  %after = getelementptr i64, ptr %found, i64 6
  %result = select i1 %is_null, ptr null, ptr %after
  ret ptr %result
}

; Takes one from a count that threads may share, and says whether that was the last.
define internal i1 @count_down(ptr %count) {
  %seen = load atomic i64, ptr %count acquire, align 8
  %is_alone = icmp eq i64 %seen, 1
  br i1 %is_alone, label %alone, label %shared
alone:
  ret i1 true
shared:
  %old = atomicrmw sub ptr %count, i64 1 acq_rel
  %was_last = icmp eq i64 %old, 1
  ret i1 %was_last
}

define internal void @let_go(ptr %block) {
  %holders = getelementptr i64, ptr %block, i64 3
  %was_last = call i1 @count_down(ptr %holders)
  br i1 %was_last, label %last, label %done
last:
  %kept_at = getelementptr i64, ptr %block, i64 4
  %kept = load ptr, ptr %kept_at
  call void @free(ptr %block)
  %keeps_nothing = icmp eq ptr %kept, null
  br i1 %keeps_nothing, label %done, label %keeps
keeps:
  %lock = call i32 @PyGILState_Ensure()
  call void @Py_DecRef(ptr %kept)
  call void @PyGILState_Release(i32 %lock)
  br label %done
done:
  ret void
}

define hidden void @adtransform_retain(ptr %block) {
  %is_null = icmp eq ptr %block, null
  br i1 %is_null, label %done, label %counted
counted:
  %count = getelementptr i64, ptr %block, i64 2
  %old = atomicrmw add ptr %count, i64 1 monotonic
  br label %done
done:
  ret void
}

define hidden void @adtransform_release(ptr %block) {
  %is_null = icmp eq ptr %block, null
  br i1 %is_null, label %done, label %counted
counted:
  %count = getelementptr i64, ptr %block, i64 2
  %was_last = call i1 @count_down(ptr %count)
  br i1 %was_last, label %last, label %done
last:
  %kind_at = getelementptr i64, ptr %block, i64 5
  %kind = load i64, ptr %kind_at
  %is_list = icmp ne i64 %kind, 0
  br i1 %is_list, label %list, label %drop
list:
  %list_at = getelementptr i64, ptr %block, i64 6
  %items = load ptr, ptr %list_at
  %length_at = getelementptr i64, ptr %block, i64 7
  %length = load i64, ptr %length_at
  %holds_references = icmp eq i64 %kind, 2
  %references = select i1 %holds_references, i64 %length, i64 0
  call void @adtransform_drop_items(ptr %items, i64 %references)
  br label %drop
drop:
  call void @unlink(ptr %block)
  call void @let_go(ptr %block)
  br label %done
done:
  ret void
}

define hidden void @adtransform_drop_items(ptr %items, i64 %references) {
start:
  %is_null = icmp eq ptr %items, null
  br i1 %is_null, label %done, label %test
test:
  %k = phi i64 [0, %start], [%next, %each]
  %is_over = icmp sge i64 %k, %references
  br i1 %is_over, label %drop, label %each
each:
  %block_at = getelementptr {ptr, ptr}, ptr %items, i64 %k, i32 1
  %block = load ptr, ptr %block_at
  call void @adtransform_release(ptr %block)
  %next = add i64 %k, 1
  br label %test
drop:
  %own = getelementptr i64, ptr %items, i64 -6
  call void @adtransform_release(ptr %own)
  br label %done
done:
  ret void
}

; Gives up all the blocks that a call still has.
define hidden void @adtransform_finish(ptr %call) {
start:
  %head = getelementptr i64, ptr %call, i64 5
  %first = load ptr, ptr %head
  br label %test
test:
  %block = phi ptr [%first, %start], [%next, %each]
  %is_over = icmp eq ptr %block, null
  br i1 %is_over, label %done, label %each
each:
  %next_at = getelementptr i64, ptr %block, i64 1
  %next = load ptr, ptr %next_at
  call void @let_go(ptr %block)
  br label %test
done:
  ret void
}

; A block that keeps a Python object alive, or null.
define hidden ptr @adtransform_adopt(ptr %call, ptr %object) {
  %block = call ptr @adtransform_allocate(ptr %call, i64 0, i64 0, i64 0)
  %is_null = icmp eq ptr %block, null
  br i1 %is_null, label %done, label %keep
keep:
  %kept_at = getelementptr i64, ptr %block, i64 4
  store ptr %object, ptr %kept_at
  call void @Py_IncRef(ptr %object)
  br label %done
done:
  ret ptr %block
}

; A new reference to an aligned, C-ordered array with the object's contents, or null.
define hidden ptr @adtransform_take_array(ptr %object, ptr %dtype, i32 %rank) {
start:
  %fields = getelementptr i8, ptr %object, i64 $head
  %class_at = getelementptr i64, ptr %fields, i64 -1
  %class = load ptr, ptr %class_at
  %ndarray = load ptr, ptr @adtransform_numpy_ndarray
  %is_array = icmp eq ptr %class, %ndarray
  br i1 %is_array, label %array, label %convert
array:
  %dtype_at = getelementptr i64, ptr %fields, i64 5
  %its_dtype = load ptr, ptr %dtype_at
  %flags_at = getelementptr i64, ptr %fields, i64 6
  %flags = load i32, ptr %flags_at
  %layout = and i32 %flags, u0x101
  %has_layout = icmp eq i32 %layout, u0x101
  %has_dtype = icmp eq ptr %its_dtype, %dtype
  %fits = and i1 %has_layout, %has_dtype
  br i1 %fits, label %as_it_is, label %convert
as_it_is:
  call void @Py_IncRef(ptr %object)
  br label %taken
convert:
  %error = call ptr @PyErr_Occurred()
  %is_calm = icmp eq ptr %error, null
  br i1 %is_calm, label %ask, label %failed
ask:
  call void @Py_IncRef(ptr %dtype)
  %from_any = load ptr, ptr @adtransform_numpy_FromAny
  %made = call ptr %from_any(ptr %object, ptr %dtype, i32 0, i32 0, i32 u0x141, ptr null)
  %is_null = icmp eq ptr %made, null
  br i1 %is_null, label %failed, label %taken
taken:
  %found = phi ptr [%object, %as_it_is], [%made, %ask]
  %its_fields = getelementptr i8, ptr %found, i64 $head
  %rank_at = getelementptr i64, ptr %its_fields, i64 1
  %its_rank = load i32, ptr %rank_at
  %has_rank = icmp eq i32 %its_rank, %rank
  br i1 %has_rank, label %done, label %refuse
done:
  ret ptr %found
refuse:
  call void @Py_DecRef(ptr %found)
  %zero = call i32 @PyErr_BadArgument()
  br label %failed
failed:
  ret ptr null
}

define internal void @end_of_array(ptr %capsule) {
  %block = call ptr @PyCapsule_GetPointer(ptr %capsule, ptr null)
  call void @let_go(ptr %block)
  ret void
}

; An array on the memory of a block, or with a copy of `size` bytes that no block holds. Or null.
define hidden ptr @adtransform_give_array(ptr %data, ptr %block, ptr %dtype, i32 %rank, ptr %shape, i64 %size) {
  %ndarray = load ptr, ptr @adtransform_numpy_ndarray
  %new = load ptr, ptr @adtransform_numpy_NewFromDescr
  %is_copy = icmp eq ptr %block, null
  %memory = select i1 %is_copy, ptr null, ptr %data
  %flags = select i1 %is_copy, i32 0, i32 u0x501
  call void @Py_IncRef(ptr %dtype)
  %array = call ptr %new(ptr %ndarray, ptr %dtype, i32 %rank, ptr %shape, ptr null, ptr %memory, i32 %flags, ptr null)
  %is_null = icmp eq ptr %array, null
  br i1 %is_null, label %done, label %made
made:
  br i1 %is_copy, label %copy, label %share
copy:
  %own_at = getelementptr i8, ptr %array, i64 $head
  %own = load ptr, ptr %own_at
  call void @llvm.memcpy.p0.p0.i64(ptr %own, ptr %data, i64 %size, i1 false)
  br label %done
share:
  %capsule = call ptr @PyCapsule_New(ptr %block, ptr null, ptr @end_of_array)
  %has_failed = icmp eq ptr %capsule, null
  br i1 %has_failed, label %failed, label %hold
hold:
  %holders = getelementptr i64, ptr %block, i64 3
  %old = atomicrmw add ptr %holders, i64 1 monotonic
  %set_base = load ptr, ptr @adtransform_numpy_SetBaseObject
  %status = call i32 %set_base(ptr %array, ptr %capsule)
  br label %done
done:
  ret ptr %array
failed:
  call void @Py_DecRef(ptr %array)
  ret ptr null
}

; What a call that stopped gives to Python: an exception for its reason, or None if it has none.
define hidden ptr @adtransform_give_up(ptr %call) cold {
  %error = call ptr @PyErr_Occurred()
  %is_calm = icmp eq ptr %error, null
  br i1 %is_calm, label %calm, label %raised
calm:
  %reason_at = getelementptr i64, ptr %call, i64 2
  %reason = load i64, ptr %reason_at
  switch i64 %reason, label %none [i64 $TOO_DEEP, label %deep  i64 $OUT_OF_MEMORY, label %full]
deep:
  %class = load ptr, ptr @adtransform_builtin_RecursionError
  call void @PyErr_SetString(ptr %class, ptr @in_native_code)
  br label %raised
full:
  %nothing = call ptr @PyErr_NoMemory()
  br label %raised
raised:
  ret ptr null
none:
  %None = load ptr, ptr @adtransform_builtin_None
  call void @Py_IncRef(ptr %None)
  ret ptr %None
}

; An integer to a power that is not negative, keeping the low bits.
define hidden i64 @adtransform_whole_power(i64 %base, i64 %exponent) {
start:
  br label %each
each:
  %result = phi i64 [1, %start], [%further, %each]
  %square = phi i64 [%base, %start], [%squared, %each]
  %left = phi i64 [%exponent, %start], [%halved, %each]
  %is_odd = trunc i64 %left to i1
  %factor = select i1 %is_odd, i64 %square, i64 1
  %further = mul i64 %result, %factor
  %squared = mul i64 %square, %square
  %halved = lshr i64 %left, 1
  %is_over = icmp eq i64 %halved, 0
  br i1 %is_over, label %done, label %each
done:
  ret i64 %further
}
